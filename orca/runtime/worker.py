"""The duty of `orca worker`: claim the runs that a runtime has queued for one pool."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

from orca.engine.scheduler import Scheduler
from orca.policy.fills import decide_fill
from orca.policy.placement import Room, has_runtime, serves
from orca.policy.starts import awaits_retry
from orca.runtime.duty import Duty, Until, new_owner
from orca.runtime.lease import Lease
from orca.state import Owner, Role, Run, World


@dataclass(frozen=True)
class Offer:
    """A grant of None is no limit."""

    pool: str
    max_runs: int
    cpus: float | None = None
    memory_gb: float | None = None


class Worker(Duty):
    def __init__(self, clock: Callable[[], float], until: Until, offer: Offer) -> None:
        super().__init__(clock)
        self._until, self._offer = until, offer
        self._owner = new_owner()
        self.scheduler = Scheduler()

    def owner(self) -> Owner:
        self._owner = replace(new_owner(), role=Role.WORKER, **vars(self._offer))
        return self._owner

    def decide(self, world: World, lease: Lease, now: float) -> list[Run]:
        if not self.draining:
            self.scheduler.tick(world, lease.owner, now)
        return []

    def due_in(self, world: World) -> float:
        return inf if self.draining else self.scheduler.next_alarm - self.clock()

    def is_finished(self, world: World) -> bool:
        return self.draining or (self._until == "idle" and not self._expects_work(world, self.clock()))

    def _expects_work(self, world: World, now: float) -> bool:
        """A live runtime queues a fill's next run only once it has seen the last one end."""
        if awaits_retry(world, self._owner, now):
            return True
        room = Room(world, self._owner)
        return has_runtime(world.owners.values()) and any(
            decide_fill(world, world.states[name], now).runs
            for name, pipeline in world.project.pipelines.items()
            if serves(self._owner, pipeline) and room.fits(pipeline)
        )
