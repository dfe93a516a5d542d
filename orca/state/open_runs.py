"""One pipeline's open runs, indexed so that no decision has to walk a long queue."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator, Sized
from math import inf

from orca.partitions import EMPTY, KeySet
from orca.state.records import LIVE, Run, Status


class OpenRuns:
    def __init__(self) -> None:
        self.by_id: dict[int, Run] = {}
        self.live_keys = EMPTY
        self.running: dict[int, Run] = {}
        self.retrying: dict[int, Run] = {}
        self.failed: dict[int, Run] = {}
        self.fills: dict[int, Run] = {}  # the live fill runs
        self.begun: dict[int, Run] = {}  # the live runs for which some step has succeeded
        self._queue: list[tuple[int, int]] = []  # rank and ID, sorted
        self._retries: list[tuple[float, int]] = []  # time and ID, sorted
        self._holders: dict[int, int] = {}
        self._failures: dict[int, set[int]] = {}
        self._filed_as: dict[int, tuple[Status, int, float]] = {}

    def counts(self) -> dict[str, int]:
        groups: dict[str, Sized] = {
            "running": self.running,
            "queued": self._queue,
            "retrying": self.retrying,
            "failed": self.failed,
        }
        return {status: len(runs) for status, runs in groups.items()}

    def queued(self) -> Iterator[Run]:
        """In the order in which they start."""
        return (self.by_id[run_id] for _, run_id in self._queue)

    def retries(self, now: float) -> tuple[list[Run], float | None]:
        """The retrying runs whose delay is over, and when the next one's is."""
        due = bisect_left(self._retries, (now, inf))
        later = self._retries[due][0] if due < len(self._retries) else None
        return [self.by_id[run_id] for _, run_id in self._retries[:due]], later

    def holder(self, key: int) -> Run | None:
        """The live run that has `key`."""
        return self.by_id[self._holders[key]] if key in self._holders else None

    def failed_over(self, keys: KeySet) -> list[Run]:
        """The failed runs that need a person and have any of `keys`, oldest first."""
        if not self.failed:
            return []
        return [self.failed[i] for i in sorted({i for key in keys for i in self._failures.get(key, ())})]

    def is_claiming(self, run_id: int) -> bool:
        """Whether the run was live when it was last filed."""
        return run_id in self._filed_as and self._filed_as[run_id][0] in LIVE

    def file(self, run: Run) -> None:
        """Brings every index up to date with `run`, however it changed."""
        was_live, was_failed = self.is_claiming(run.id), run.id in self.failed
        self._unfile(run.id)
        if run.is_live != was_live:
            self._claim(run, run.is_live)
        if run.needs_person != was_failed:
            self._note_failure(run, run.needs_person)
        if not run.is_open:
            return
        self.by_id[run.id] = run
        self._filed_as[run.id] = (run.status, run.rank, run.retry_at or 0)
        if run.is_fill and run.is_live:
            self.fills[run.id] = run
        if run.progress and run.is_live:
            self.begun[run.id] = run
        if run.status is Status.QUEUED:
            insort(self._queue, (run.rank, run.id))
        elif run.status is Status.RUNNING:
            self.running[run.id] = run
        elif run.status is Status.RETRYING:
            self.retrying[run.id] = run
            insort(self._retries, (run.retry_at or 0, run.id))
        else:
            self.failed[run.id] = run

    def _unfile(self, run_id: int) -> None:
        if run_id not in self._filed_as:
            return
        status, rank, retry_at = self._filed_as.pop(run_id)
        if status is Status.QUEUED:
            del self._queue[bisect_left(self._queue, (rank, run_id))]
        elif status is Status.RETRYING:
            del self._retries[bisect_left(self._retries, (retry_at, run_id))]
        for index in (self.by_id, self.running, self.retrying, self.failed, self.fills, self.begun):
            index.pop(run_id, None)

    def _claim(self, run: Run, claimed: bool) -> None:
        if claimed:
            self.live_keys |= run.keys
            self._holders.update(dict.fromkeys(run.keys, run.id))
        else:
            self.live_keys -= run.keys
            for key in run.keys:
                del self._holders[key]

    def _note_failure(self, run: Run, failed: bool) -> None:
        for key in run.keys:
            if failed:
                self._failures.setdefault(key, set()).add(run.id)
            else:
                self._failures[key].remove(run.id)
                if not self._failures[key]:
                    del self._failures[key]
