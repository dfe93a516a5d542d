"""Which partitions a pipeline has at a given time."""

from __future__ import annotations

from orca.partitions import EMPTY, WHOLE, KeySet, Kind, Schedule
from orca.project import Pipeline
from orca.state import Fact, PipelineState
from orca.variables import CLOCK_TOLERANCE


def in_bounds(pipeline: Pipeline, keys: KeySet) -> KeySet:
    """`keys`, less those before `start`, after `end` or off the calendar."""
    return pipeline.grid.on_calendar(keys.within(pipeline.first, pipeline.stop))


def left_out(state: PipelineState) -> KeySet:
    """The keys with a record that are no partitions now, by its bounds or its retirement. They may return."""
    keys = state.attempted
    return keys if state.retired else keys - in_bounds(state.pipeline, keys)


def existing(pipeline: Pipeline, keys: KeySet, now: float) -> KeySet:
    """`keys`, less those out of bounds or not yet begun."""
    if not (keys and pipeline.grid.timed):
        return keys
    return in_bounds(pipeline, keys).within(None, pipeline.grid.at(now) + 1)


def ended(pipeline: Pipeline, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` whose time is over. Partitions that aren't times count as ended."""
    return keys.within(None, pipeline.grid.at(now)) if keys and pipeline.grid.timed else keys


def premature(state: PipelineState, now: float) -> KeySet:
    """The partitions that were built though they haven't begun, so by a clock that was ahead."""
    grid = state.pipeline.grid
    return (
        state.built.within(grid.at(now + CLOCK_TOLERANCE) + 1, None) if grid.timed and state.built else EMPTY
    )


def last_fill_fire(pipeline: Pipeline, now: float) -> float:
    """The time that its fill goes by, which a `fill_schedule` moves on only at its fires."""
    if not pipeline.fill_schedule:
        return now
    return Schedule(pipeline.fill_schedule, pipeline.fill_timezone).before(now)


def next_fill_fire(pipeline: Pipeline, at: int) -> int:
    """When its fill's time reaches `at`."""
    if not pipeline.fill_schedule:
        return at
    return Schedule(pipeline.fill_schedule, pipeline.fill_timezone).after(at - 1)


def last_in_range(pipeline: Pipeline, now: float) -> int:
    return pipeline.grid.last_ended(last_fill_fire(pipeline, now), pipeline.fill_lag)


def enters_range(pipeline: Pipeline, key: int) -> int:
    return next_fill_fire(pipeline, pipeline.grid.end_of(key) + pipeline.fill_lag)


def _known(state: PipelineState) -> KeySet:
    seen = state.unsound | state.runs.failed_keys | state.keys(Fact.SKIPPED) | state.keys(Fact.LISTED)
    return state.ever_built | state.runs.live_keys | state.pending.keys | seen


def coverage_range(state: PipelineState, now: float) -> KeySet:
    """The partitions that ought to be done by now: through the last that ended `fill_lag` ago."""
    pipeline = state.pipeline
    if pipeline.partitions is Kind.NONE:
        return KeySet.one(WHOLE)
    if not pipeline.grid.timed:
        return _known(state)
    return _range(state, last_in_range(pipeline, now) + 1)


def off_calendar(state: PipelineState, known: KeySet, now: float) -> KeySet:
    """The days or hours that are `outside`, from the first of the `known` partitions to the present."""
    pipeline = state.pipeline
    if not (pipeline.grid.calendar and known):
        return EMPTY
    shown = KeySet.span(known.first, max(known.last, pipeline.grid.at(now)) + 1).within(None, pipeline.stop)
    return shown - pipeline.grid.on_calendar(shown)


def _first(state: PipelineState) -> int:
    if state.pipeline.first is not None:
        return state.pipeline.first
    known, first = _known(state), state.pipeline.grid.at(state.registered)
    return min(first, known.first) if known else first


def _range(state: PipelineState, stop: int) -> KeySet:
    pipeline = state.pipeline
    keys = KeySet.span(_first(state), stop if pipeline.stop is None else min(stop, pipeline.stop))
    return pipeline.grid.on_calendar(keys)


def _delivered(state: PipelineState) -> KeySet:
    """Under any data version: raising it doesn't make last year's days late."""
    return (state.ever_built - state.keys(Fact.PARTIAL) - state.keys(Fact.SUSPECT)) | state.keys(Fact.SKIPPED)


def late(state: PipelineState, now: float) -> KeySet:
    """The partitions that have been neither done nor skipped, `deadline` after their end."""
    pipeline = state.pipeline
    if pipeline.deadline is None or not pipeline.grid.timed:
        return EMPTY
    return _range(state, first_in_time(pipeline, now)) - _delivered(state)


def first_in_time(pipeline: Pipeline, now: float) -> int:
    """The first partition whose deadline hasn't passed."""
    grid = pipeline.grid
    last = grid.last_through(grid.last_ended(now, pipeline.deadline or 0))
    return last if late_from(pipeline, last) > now else grid.step(last, 1)


def next_late(state: PipelineState, now: float) -> int | None:
    """When one more partition becomes late, if nothing is done meanwhile."""
    pipeline = state.pipeline
    if pipeline.deadline is None or not pipeline.grid.timed:
        return None
    grid = pipeline.grid
    key = max(grid.first_from(_first(state)), first_in_time(pipeline, now))
    if delivered := grid.reached_from(_delivered(state).within(key, None), KeySet.one(key)):
        key = grid.step(delivered.last, 1)
    if pipeline.stop is not None and key >= pipeline.stop:
        return None
    return late_from(pipeline, key)


def late_from(pipeline: Pipeline, key: int) -> int:
    """When a partition's deadline passes.

    Days off that follow it don't count while its schedule rests too: a Friday that is run on Monday morning
    has as long as any other day.
    """
    grid, after = pipeline.grid, key + 1
    if grid.calendar and pipeline.schedule and not pipeline.fills_all:
        fire = Schedule(pipeline.schedule, pipeline.timezone).after(grid.end_of(key) - 1)
        after = min(grid.at(fire), grid.step(key, 1))
    return grid.start_of(after) + (pipeline.deadline or 0)


def next_in_range(pipeline: Pipeline, now: float) -> tuple[int, int] | None:
    """The next partition to enter the range and when it does, or None if the range has ended."""
    key = pipeline.grid.step(last_in_range(pipeline, now), 1)
    if pipeline.first is not None:
        key = max(key, pipeline.first)
    if pipeline.stop is not None and key >= pipeline.stop:
        return None
    return key, enters_range(pipeline, key)
