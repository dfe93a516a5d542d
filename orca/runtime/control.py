"""The duty of `orca run`: poll, decide, look after machines, and keep house."""

from __future__ import annotations

import time
from collections.abc import Callable
from copy import copy
from math import inf

from orca.engine import alerts, machines, watchdog
from orca.engine.scheduler import Scheduler
from orca.operations.polling import release_held
from orca.policy.starts import awaits_retry
from orca.policy.watchdog import pipeline_readings, project_readings
from orca.project import Project
from orca.runtime.courier import Courier
from orca.runtime.duty import Duty, Until, new_owner
from orca.runtime.fleet import Fleet
from orca.runtime.housekeeping import Housekeeping
from orca.runtime.lease import Lease
from orca.runtime.poller import Poller, PollSettings
from orca.state import Owner, Phase, Role, Run, Status, World
from orca.store import Store, history

_WATCH_SECONDS = 2.0  # between the watchdog's looks at what time alone changes


class Control(Duty):
    def __init__(
        self, store: Store, clock: Callable[[], float], until: Until, polling: PollSettings | None = None
    ) -> None:
        super().__init__(clock)
        self._store, self._until = store, until
        self._owner = new_owner()
        self.scheduler = Scheduler()
        self._housekeeping = Housekeeping(store)
        self._poller = Poller(store, polling or PollSettings())
        self._poller.repeats = until == "stopped"
        self._courier, self._next_watch = Courier(store), 0.0
        self._over_limit = False
        self._watched: Project | None = None
        self._fleets: dict[str, Fleet] = {}
        self._machines_due = inf
        self._deciding = self._decided = self._tidying = False
        self._started: set[int] = set()  # by the last decision
        self._elsewhere: dict[int, int] = {}  # the attempt of each run going on a worker or a machine
        self._news: list[str] = []

    def owner(self) -> Owner:
        self._owner = new_owner()
        return self._owner

    def drain(self) -> None:
        super().drain()
        self._poller.close()

    def decide(self, world: World, lease: Lease, now: float) -> list[Run]:
        self._news = self._poller.record(world, now) + release_held(self._store.db, world, now)
        ended = [run for fleet in self._fleets.values() for run in fleet.record(world, now)]
        ended += machines.tend(world, now)[0]
        ended += self._ended_elsewhere(world)
        alerts.note_sense_errors(world, self._poller.just_polled, now)
        self._news += self._watch(world, lease, now)
        # A lone decision waits for the polls, and to learn whether a silent owner's runs are free to take.
        held = self._until == "ticked" and (
            self._decided or lease.has_doubts or self._poller.awaits_first(world)
        )
        self._deciding = not self.draining and not held
        if self._deciding:
            self._started = {run.id for run in self.scheduler.tick(world, lease.owner, now)}
        if world.machines:
            self._look_after_machines(world, now)
        if any(run.status is Status.FAILED for run in ended):
            self._courier.look_now()  # a worker or a machine may have recorded it
        self._courier.record(world)
        return ended

    def _watch(self, world: World, lease: Lease, now: float) -> list[str]:
        states = [world.states[name] for name in world.touched if name in world.project.pipelines]
        suspects = {s.name: s for s in states if s.strikes.failures or s.strikes.launches}
        readings = []
        # While a limit is passed, or after a registration, nothing may start between two looks.
        if time.monotonic() >= self._next_watch or self._over_limit or world.project is not self._watched:
            self._next_watch = time.monotonic() + _WATCH_SECONDS
            suspects |= {run.pipeline: world.states[run.pipeline] for run in world.running.values()}
            readings = list(project_readings(world, now, self._store.disk_free_gb(world)))
            self._over_limit, self._watched = any(r.tripped for r in readings), world.project
        readings += (r for s in suspects.values() if not s.retired for r in pipeline_readings(world, s, now))
        if lease.has_doubts:  # a dead owner's run isn't stuck: it is about to be queued again
            readings = [reading for reading in readings if reading.check != "stuck"]
        return watchdog.enforce(world, readings, now)

    def _ended_elsewhere(self, world: World) -> list[Run]:
        gone = [
            i
            for i, attempt in self._elsewhere.items()
            if i not in world.running or world.running[i].attempts != attempt
        ]
        found = (world.journal.runs.get(i) or history.find_run(self._store.db, world, i) for i in gone)
        # A short run can be claimed and ended between two ticks, and so never be seen going.
        unseen = [run for run in world.ended_by_others if world.states[run.pipeline].pipeline.pool]
        world.ended_by_others.clear()
        return [copy(run) for run in (*unseen, *found) if run and run.status is not Status.RUNNING]

    def _look_after_machines(self, world: World, now: float) -> None:
        if self._until == "idle" and self._is_idle(world):
            for machine in list(world.machines.values()):
                if machine.phase is Phase.UP:
                    machines.release(world, machine, now)  # nothing will come to use it
        self._machines_due = machines.tend(world, now)[1]
        for placement in {machine.placement for machine in world.machines.values()}:
            self._fleets.setdefault(placement, Fleet(placement)).take_on(world, self._owner.id, now)

    def committed(self, world: World) -> list[str]:
        self._decided |= self._deciding
        self._elsewhere = {
            run.id: run.attempts for run in world.running.values() if _role(world, run) is not Role.RUNTIME
        }
        self._poller.committed()
        self._poller.start_due(world, self.clock())
        # Only a store that has had a machine can have left one behind.
        for placement in world.project.paid_placements - self._fleets.keys() if world.last_ids.charge else ():
            self._fleets[placement] = Fleet(placement)
        news = self._news + [text for fleet in self._fleets.values() for text in fleet.committed(world)]
        news += self._courier.committed(world)
        self._tidying = not self.draining and self._housekeeping.advance(world, self.clock())
        return news

    def due_in(self, world: World) -> float:
        if self._tidying or self._poller.has_answers:
            return 0
        deciding = not self.draining and self._until != "ticked"
        alarm = min(
            self._machines_due if world.machines else inf, self.scheduler.next_alarm if deciding else inf
        )
        return min(
            alarm - self.clock(),
            self._next_watch - time.monotonic() if world.running else inf,
            self._poller.due_in(world),
            self._courier.due_in(world),
            *(fleet.due_in for fleet in self._fleets.values()),
        )

    def is_finished(self, world: World) -> bool:
        if (
            self._tidying
            or self._courier.is_busy(world)
            or any(fleet.is_busy(world) for fleet in self._fleets.values())
        ):
            return False
        if self.draining:
            return True
        if self._until == "ticked":
            return self._decided and self._started.isdisjoint(self._elsewhere)
        return self._until == "idle" and self._is_idle(world)

    def _is_idle(self, world: World) -> bool:
        """Whether only the clock, a person or a worker could bring more work."""
        now = self.clock()
        return not (
            any(_role(world, run) is not Role.WORKER for run in world.running.values())
            or self.scheduler.next_alarm <= now
            or awaits_retry(world, self._owner, now)
            or self._poller.awaits_first(world)
        )


def _role(world: World, run: Run) -> Role:
    """A machine that is starting has its run before it is an owner."""
    return world.owners[run.owner].role if run.owner in world.owners else Role.MACHINE
