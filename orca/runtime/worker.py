"""The duty of `orca worker`: claim the runs that a runtime has queued for one pool."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

from orca.engine.scheduler import Scheduler
from orca.policy.placement import could_take, grant_options, serves
from orca.policy.pools import expects_work
from orca.project import Project
from orca.runtime.duty import Duty, Until, new_owner
from orca.runtime.housekeeping import Housekeeping
from orca.runtime.lease import Lease
from orca.state import Owner, Role, Run, World
from orca.store import Store


@dataclass(frozen=True)
class Offer:
    """A grant of None is no limit."""

    pool: str
    max_runs: int
    cpus: float | None = None
    memory_gb: float | None = None


class Worker(Duty):
    def __init__(self, store: Store, clock: Callable[[], float], until: Until, offer: Offer) -> None:
        super().__init__(clock)
        self._until, self._offer = until, offer
        self._owner = new_owner()
        self.scheduler = Scheduler()
        self._housekeeping, self._tidying = Housekeeping(store, only_logs=True), False
        self._advised: Project | None = None
        self._advice: list[str] = []

    def owner(self) -> Owner:
        self._owner = replace(new_owner(), role=Role.WORKER, **vars(self._offer))
        return self._owner

    def decide(self, world: World, lease: Lease, now: float) -> list[Run]:
        if not self.draining:
            self.scheduler.tick(world, lease.owner, now)
        return []

    def committed(self, world: World) -> list[str]:
        self._tidying = not self.draining and self._housekeeping.advance(world, self.clock())
        if world.project is self._advised:
            return []
        self._advised, told = world.project, self._advice
        self._advice = _advice(world.project, self._owner)
        return [text for text in self._advice if text not in told]

    def due_in(self, world: World) -> float:
        if self._tidying:
            return 0
        return inf if self.draining else self.scheduler.next_alarm - self.clock()

    def is_finished(self, world: World) -> bool:
        if self.draining:
            return True
        if self._tidying or self._until != "idle":
            return False
        now = self.clock()
        return self.scheduler.next_alarm > now and not expects_work(world, self._owner, now)


def _advice(project: Project, worker: Owner) -> list[str]:
    """Why the worker may get less than its starter expects."""
    if served := [pipeline for pipeline in project.pipelines.values() if serves(worker, pipeline)]:
        return [
            f"{pipeline.name} is too large for this worker: it needs {grant_options(pipeline)}"
            for pipeline in served
            if not could_take(worker, pipeline)
        ]
    pools = ", ".join(sorted({pipeline.pool for pipeline in project.pipelines.values() if pipeline.pool}))
    known = f"; the pools in use are: {pools}" if pools else ""
    return [f'no registered pipeline has placement = "worker:{worker.pool}"{known}']
