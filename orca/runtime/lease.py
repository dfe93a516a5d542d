"""One process's hold on its runs, and the recovery of runs whose owner has gone."""

from __future__ import annotations

import os
import time

from orca.engine import runs
from orca.errors import UsageError
from orca.runtime.survivors import stop_survivors
from orca.state import Owner, Run, World
from orca.store import Store


class LeaseLostError(Exception):
    """Another runtime took this one for dead, and has its runs."""


class Lease:
    def __init__(self, store: Store, world: World, seconds: float) -> None:
        self._store, self._seconds = store, seconds
        self._presence = store.presence(world)
        self.owner = Owner(os.urandom(8).hex(), os.uname().nodename, os.getpid(), 0)
        self.scratch = self._presence.scratch(self.owner.id)
        try:
            self._lock = self._presence.arrive(self.owner.id)
            self.steps_fd = os.open(self._presence.steps_file(self.owner.id), os.O_CREAT | os.O_RDONLY, 0o644)
        except OSError as error:
            raise UsageError(
                f"can't write in {store.home(world)}: {error.strerror}; set ORCA_HOME to a folder for logs"
            ) from None
        self._renewing_at: float | None = None
        self._renewed_at: float | None = None  # these three are on the monotonic clock
        self._lenient_until = 0.0
        self._others: set[str] = set()
        self._to_sweep = {owner for owner in self._presence.owners() if self._presence.died(owner)}

    @property
    def renew_in(self) -> float:
        return 0 if self._renewed_at is None else self._renewed_at + self._seconds / 3 - time.monotonic()

    @property
    def is_safe(self) -> bool:
        """Whether no other runtime can yet have taken this one for dead."""
        return self._renewed_at is not None and time.monotonic() < self._renewed_at + self._seconds

    def neighbour_died(self) -> bool:
        return any(map(self._presence.died, self._others))

    def renew(self, world: World, now: float) -> list[Run]:
        """In a transaction: keeps the lease. Settles and returns the runs of owners that are gone."""
        self._renewing_at = None
        if self._renewed_at is not None and self.owner.id not in world.owners:
            raise LeaseLostError
        if self._renewed_at is not None and time.monotonic() > self._renewed_at + self._seconds / 2:
            # What delayed us, such as a store out of reach, probably delayed the others too.
            self._lenient_until = time.monotonic() + self._seconds / 2
        others = [owner for owner in world.owners.values() if owner.id != self.owner.id]
        if self.renew_in <= 0 or others:
            self._check(world, others)
        known = world.owners.keys() - {self.owner.id}
        self._to_sweep |= (self._others | {owner.id for owner in others}) - known
        self._others = known
        orphans = [run for run in world.running.values() if run.owner not in world.owners]
        for run in orphans:
            runs.lose_attempt(world, run, now)
        return orphans

    def _check(self, world: World, others: list[Owner]) -> None:
        asked_at, real_now = time.monotonic(), self._store.db.real_time()
        if self.renew_in <= 0:
            self._renewing_at, self.owner.expires = asked_at, real_now + self._seconds
            world.save_owner(self.owner)
        for other in others:
            expired = other.expires < real_now and asked_at >= self._lenient_until
            if expired or self._presence.died(other.id):
                world.drop_owner(other.id)

    def committed(self, world: World) -> None:
        """Before any step starts: stops what the owners that are gone left running on this host."""
        self._renewed_at = self._renewing_at or self._renewed_at
        if gone := self._to_sweep - world.owners.keys():
            for owner in gone & self._presence.owners():
                stop_survivors(owner, self._presence.steps_file(owner), min(5, self._seconds / 4))
                if self._presence.died(owner):
                    self._presence.leave(owner)
            self._to_sweep -= gone

    def close(self, released: bool) -> None:
        """Unless the store has `released` this owner, its files stay, to show that it died."""
        if released:
            self._presence.leave(self.owner.id)
        os.close(self.steps_fd)
        os.close(self._lock)
