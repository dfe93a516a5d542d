"""The duty of the orca in a pod or on an instance: run what is handed to it, and end when it is released."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import inf

from orca.engine import machines
from orca.runtime.duty import Duty, new_owner
from orca.runtime.lease import Lease
from orca.state import Owner, Phase, Role, Run, World


class OnMachine(Duty):
    rejoins = False

    def __init__(self, clock: Callable[[], float], machine_id: str, answered: Callable[[], object]) -> None:
        super().__init__(clock)
        self._id, self._answered = machine_id, answered
        self._due = inf

    def owner(self) -> Owner:
        return replace(new_owner(), id=self._id, role=Role.MACHINE)

    def admit(self, world: World, owner: Owner) -> bool:
        """Should a provider start a machine twice, the first to report is the one."""
        machine = world.machines.get(self._id)
        if machine and machine.phase is Phase.STARTING:
            machines.come_up(world, machine)
            return True
        holder = world.owners.get(self._id)
        return holder is not None and (holder.host, holder.pid) == (owner.host, owner.pid)

    def decide(self, world: World, lease: Lease, now: float) -> list[Run]:
        # It releases itself, so that it stops costing even if no runtime is left to end it.
        ended, self._due = machines.tend(world, now)
        return ended

    def committed(self, world: World) -> list[str]:
        self._answered()
        return []

    def due_in(self, world: World) -> float:
        return self._due - self.clock()

    def is_finished(self, world: World) -> bool:
        return self.draining or self._id not in world.owners
