"""Which partitions a pipeline has at a given time."""

from __future__ import annotations

from orca.partitions import WHOLE, KeySet, Kind
from orca.project import Pipeline
from orca.state import Fact, PipelineState


def existing(pipeline: Pipeline, keys: KeySet, now: float) -> KeySet:
    """`keys`, less those before `start`, after `end` or not yet begun."""
    if not pipeline.grid.timed:
        return keys
    return keys.within(pipeline.first, pipeline.stop).within(None, pipeline.grid.at(now) + 1)


def _known(state: PipelineState) -> KeySet:
    tried = state.keys(Fact.UNFINISHED) | state.keys(Fact.SKIPPED) | state.keys(Fact.LISTED)
    return state.done | state.runs.live_keys | state.pending.keys | tried


def coverage_range(state: PipelineState, now: float) -> KeySet:
    """The partitions that ought to be done by now: through the last that ended `fill_lag` ago."""
    pipeline = state.pipeline
    if pipeline.partitions is Kind.NONE:
        return KeySet.one(WHOLE)
    if not pipeline.grid.timed:
        return _known(state)
    first = pipeline.first
    if first is None:
        known = _known(state)
        first = pipeline.grid.at(state.registered)
        first = min(first, known.first) if known else first
    stop = pipeline.grid.last_ended(now, pipeline.fill_lag) + 1
    return KeySet.span(first, stop if pipeline.stop is None else min(stop, pipeline.stop))


def next_in_range(pipeline: Pipeline, now: float) -> tuple[int, int] | None:
    """The next partition to enter the range and when it does, or None if the range has ended."""
    key = pipeline.grid.last_ended(now, pipeline.fill_lag) + 1
    if pipeline.first is not None:
        key = max(key, pipeline.first)
    if pipeline.stop is not None and key >= pipeline.stop:
        return None
    return key, pipeline.grid.end_of(key) + pipeline.fill_lag
