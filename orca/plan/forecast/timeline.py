"""When a number of equal runs end, and what they cost, under slots, a window and a daily budget.

It plays the fill's rules forward, wave by wave, and jumps over stretches in which each wave or each
fortnight is like the last. So a million runs take no longer to forecast than a thousand.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from math import inf

from orca.policy.budget import DAY, MIN_SECONDS, dollars
from orca.policy.fills import in_window

_SAMPLE_DAYS = 14
_SAMPLE_WAVES = 30


@dataclass(frozen=True)
class Terms:
    runs: int
    seconds: float  # of each
    slots: int
    window: tuple[int, int] = (0, 24)
    hourly: float = 0
    least_billed: float = 0  # seconds, for a new machine
    pool_seconds: int = 0
    budget: float = inf
    spent: float = 0  # today, so far
    expected: float = 0  # the seconds that the budget allows for a run, until one has ended
    longest: float = 0  # and afterwards at least these, from history


@dataclass
class Timeline:
    first_end: float = inf
    finishes: float = inf  # stays so if the budget can't pay for a run
    usd: float = 0
    waves: float = 0  # moments at which runs end
    bursts: float = 0  # stretches of work, with nothing running between them
    last_burst: float = 0  # when the last began
    last_burst_runs: int = 0
    limit: str = "slots"  # or "window" or "budget": what it waited for longest


def play(terms: Terms, now: float) -> Timeline:
    return _Player(terms, now).play()


class _Player:
    def __init__(self, terms: Terms, now: float) -> None:
        self.terms, self.time = terms, now
        self.left, self.spent, self.expected = terms.runs, terms.spent, terms.expected
        self.going: deque[tuple[float, int]] = deque()  # when each wave started, and its runs
        self.waited = {"slots": 0.0, "window": 0.0, "budget": 0.0}
        self.result = Timeline()
        self.sample: tuple[float, int, float, float, float] | None = None
        warm = terms.pool_seconds > 0
        self.billed = terms.seconds if warm else max(terms.seconds, terms.least_billed)

    @property
    def running(self) -> int:
        return sum(count for _, count in self.going)

    @property
    def midnight(self) -> float:
        return self.time - self.time % DAY

    def _usd(self, seconds: float) -> float:
        return dollars(self.terms.hourly, seconds)

    def _room(self) -> float:
        """The dollars left today, once the runs going are allowed for."""
        going = sum(
            count * (max(start + self.expected, self.time) - max(start, self.midnight)) for start, count in self.going
        )
        return self.terms.budget - self.spent - self._usd(going) + 1e-9

    def play(self) -> Timeline:
        while True:
            freed = self._end_waves()
            started, limit = self._start_wave(is_burst=not (freed or self.going))
            self._pay(max(freed - started, 0) * self.terms.pool_seconds)
            if not self.going and not self.left:
                self.result.finishes = self.time
                self.result.limit = max(self.waited, key=self.waited.__getitem__)
                return self.result
            if not self.going and self._usd(self.expected) > self.terms.budget + 1e-9:
                self.result.limit = "budget"
                return self.result
            self._skip_waves(limit)
            self._advance(limit)

    def _pay(self, seconds: float, today: float | None = None) -> None:
        self.result.usd += self._usd(seconds)
        self.spent += self._usd(seconds if today is None else today)

    def _end_waves(self) -> int:
        freed = 0
        while self.going and self.going[0][0] + self.terms.seconds <= self.time + 1e-6:
            start, count = self.going.popleft()
            freed += count
            self._pay(count * self.billed, count * (start + self.billed - max(start, self.midnight)))
        if freed:
            self.expected = max(self.terms.seconds, self.terms.longest, MIN_SECONDS) + self.terms.pool_seconds
            self.result.first_end = min(self.result.first_end, self.time)
            self.result.waves += 1
        return freed

    def _start_wave(self, is_burst: bool) -> tuple[int, str]:
        """How many start, and what keeps more from starting."""
        count, limit = min(self.terms.slots - self.running, self.left), "slots"
        if count and not in_window(self.terms.window, int(self.time % DAY // 3600)):
            return 0, "window"
        if (one := self._usd(self.expected)) and count * one > self._room():
            count, limit = max(int(self._room() // one), 0), "budget"
        if count:
            if is_burst:
                self.result.bursts += 1
                self.result.last_burst, self.result.last_burst_runs = self.time, self.left
            self.going.append((self.time, count))
            self.left -= count
        return count, limit

    def _next_hour(self, hour: int) -> float:
        at = self.midnight + hour * 3600
        return at if at > self.time else at + DAY

    def _skip_waves(self, limit: str) -> None:
        """Jumps over rounds in which every run that ends is at once replaced."""
        running, seconds = self.running, self.terms.seconds
        if not running or limit == "window" or not self.result.waves:
            return
        until = inf if self.terms.window == (0, 24) else self._next_hour(self.terms.window[1])
        rounds = self.left / running
        if self.terms.budget < inf and self.terms.hourly:
            until = min(until, self.midnight + DAY)
            rounds = min(rounds, self._room() / self._usd(running * self.billed))
        skipped = int(min(rounds, (until - self.time) / seconds)) - 2
        if skipped > 0:
            self._pay(skipped * running * self.billed)
            self.left -= skipped * running
            self.result.waves += skipped * len(self.going)
            self.waited[limit] += skipped * seconds
            self._shift(skipped * seconds)

    def _shift(self, seconds: float) -> None:
        self.time += seconds
        self.going = deque((start + seconds, count) for start, count in self.going)

    def _advance(self, limit: str) -> None:
        times = [self.going[0][0] + self.terms.seconds] if self.going else []
        if limit != "slots":
            times.append(self._next_hour(self.terms.window[0] if limit == "window" else 0))
        # Hours that a window spends shut after the budget is gone are the budget's.
        spent = self._room() < self._usd(self.expected)
        self.waited["budget" if spent else limit] += min(times) - self.time
        before, self.time = self.midnight, min(times)
        if self.midnight > before:
            self.spent = 0
            self._skip_days()

    def _skip_days(self) -> None:
        """Jumps ahead at the pace of the days just played."""
        result = self.result
        if self.sample is None:
            self.sample = (self.midnight, self.left, result.usd, result.waves, result.bursts) if result.waves else None
            return
        began, left, usd, waves, bursts = self.sample
        span, done = self.midnight - began, left - self.left
        if span < max(_SAMPLE_DAYS * DAY, _SAMPLE_WAVES * self.terms.seconds) or not done:
            return
        times, self.sample = max(self.left // done - 1, 0), None
        self.left -= times * done
        result.usd += times * (result.usd - usd)
        result.waves += times * (result.waves - waves)
        result.bursts += times * (result.bursts - bursts)
        self._shift(times * span)
