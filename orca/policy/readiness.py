"""Whether a partition may start: its inputs are whole, and the one before it is done.

This is the one rule that every trigger passes through. A partition that fails it waits, holding no slot.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from orca.partitions import EMPTY, Grid, KeySet, Kind, convert, union
from orca.policy.ranges import coverage_range
from orca.policy.reason import Reason
from orca.policy.steps import next_tasks, passed
from orca.project import Pipeline
from orca.state import Fact, PipelineState, Run, Status, World

_LOOK_AHEAD = 100  # runs, from the front of the queue and from the first ready keys


@dataclass(frozen=True)
class Gap:
    """Partitions of an input that aren't done, and those of the reader that wait for them."""

    dataset: str
    writer: str | None  # None for an outside dataset
    kind: Kind
    missing: KeySet
    holds: KeySet


def has_rules(pipeline: Pipeline) -> bool:
    return pipeline.wait_for_inputs or pipeline.sequential


def input_gaps(world: World, state: PipelineState, keys: KeySet, now: float) -> Iterator[Gap]:
    reader = state.pipeline
    for dataset, lookback in reader.inputs.items() if reader.wait_for_inputs and keys else ():
        writers = world.project.writers.get(dataset, ())
        gaps = [_writer_gap(world.states[w.name], dataset, reader, keys, lookback, now) for w in writers]
        if outside := _outside_gap(world, dataset, reader, keys, lookback):
            # Where orca writes a dataset too, a key is done once either has delivered it.
            gaps = [replace(gap, holds=gap.holds & outside.holds) for gap in gaps] if writers else [outside]
        yield from (gap for gap in gaps if gap.holds)


def _writer_gap(
    writer: PipelineState, dataset: str, reader: Pipeline, keys: KeySet, lookback: int, now: float
) -> Gap:
    source = writer.pipeline
    if source.partitions is Kind.NONE:
        needed = EMPTY
    elif reader.partitions is Kind.NONE:
        needed = coverage_range(writer, now)
    else:
        needed = convert(keys.spread(-lookback), reader.grid, source.grid).within(source.first, source.stop)
    done = writer.done
    if any(step.gathers and dataset in step.writes for step in source.steps):
        # Its partitions are done before the gather step has written them.
        done -= writer.runs.live_keys | union(run.owed for run in writer.runs.failed.values())
    missing = needed - done - writer.keys(Fact.SKIPPED)
    holds = keys & convert(missing, source.grid, reader.grid).spread(lookback)
    return Gap(dataset, source.name, source.partitions, missing, holds)


def _outside_gap(world: World, dataset: str, reader: Pipeline, keys: KeySet, lookback: int) -> Gap | None:
    """None if the dataset has no partitions that the reader could wait for."""
    arrived = {Kind(kind): each for kind, each in world.ledger.scopes(dataset, Fact.ARRIVED).items()}
    declared = world.project.datasets.get(dataset)
    is_whole = arrived.keys() == {Kind.NONE} or (
        declared and "{partition}" not in (declared.files or "{partition}")
    )
    if is_whole or reader.partitions is Kind.NONE:
        return None
    # An outside dataset has no start of its own, so a lookback reaches no further than the reader's.
    wanted = missing = keys.spread(-lookback).within(reader.first, None)
    for kind, delivered in arrived.items():
        grid = Grid(kind, reader.timezone)
        if kind is reader.partitions or (kind.timed and reader.grid.timed):
            missing &= convert(convert(wanted, reader.grid, grid) - delivered, grid, reader.grid)
    holds = keys & missing.spread(lookback)
    kinds = [kind for kind in arrived if kind.timed]
    if len(kinds) == 1 and reader.grid.timed:  # name what is missing as the dataset's writer would
        named = convert(missing, reader.grid, Grid(kinds[0], reader.timezone)) - arrived[kinds[0]]
        return Gap(dataset, None, kinds[0], named, holds)
    return Gap(dataset, None, reader.partitions, missing, holds)


def _waiting_for_inputs(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    return union(gap.holds for gap in input_gaps(world, state, keys, now))


def _may_follow(state: PipelineState) -> KeySet:
    """The keys whose predecessor is done, and isn't being made again or left broken by a rerun."""
    pipeline, runs = state.pipeline, state.runs
    unbuilt = runs.live_keys | state.pending.keys
    for run in runs.begun.values():
        unbuilt -= passed(run, pipeline.deciding_steps)
    for run in runs.failed.values():
        unbuilt |= (run.owed - passed(run, pipeline.deciding_steps)) - runs.live_keys
    following = ((state.done - unbuilt) | state.keys(Fact.SKIPPED)).shift(1)
    return following if pipeline.first is None else following | KeySet.one(pipeline.first)


def ready_keys(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` that could each start now."""
    ready = keys - _waiting_for_inputs(world, state, keys, now)
    return ready & _may_follow(state) if state.pipeline.sequential else ready


def ready_together(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` that one run could finish: in a sequence, a ready key brings those after it."""
    whole = keys - _waiting_for_inputs(world, state, keys, now)
    return whole.reached_from(_may_follow(state)) if state.pipeline.sequential else whole


def blocked_in(world: World, state: PipelineState, run: Run, now: float) -> KeySet:
    """The run's keys that may not begin because of something outside it."""
    pipeline = state.pipeline
    if not has_rules(pipeline):
        return EMPTY
    fresh = run.keys - run.begun
    blocked = _waiting_for_inputs(world, state, fresh, now)
    if pipeline.sequential:
        # With a gather in the way no key is done before all are, so one could never wait for another.
        leading = run.keys.head(1) if pipeline.finishes_together else run.keys - run.keys.shift(1)
        blocked |= (fresh & leading) - _may_follow(state)
    return blocked


def as_started(pipeline: Pipeline, run: Run) -> Run:
    """A waiting run as its next attempt would find it."""
    progress = run.progress if run.version == pipeline.data_version else {}
    return replace(run, failed_keys=EMPTY, progress=progress)


def held_keys(world: World, state: PipelineState, run: Run, now: float) -> KeySet:
    """If a waiting run can't start a single step, the keys that hold it; otherwise none."""
    if not has_rules(state.pipeline) or run.status is Status.RUNNING:
        return EMPTY
    run = as_started(state.pipeline, run)
    blocked = blocked_in(world, state, run, now)
    return blocked if blocked and not next_tasks(state.pipeline, run, EMPTY, blocked) else EMPTY


def first_ready_run(world: World, state: PipelineState, now: float) -> Run | None:
    """The first queued run, fills aside, that isn't waiting for inputs or for an earlier partition."""
    queued = (run for run in state.runs.queued() if not run.is_fill)
    if not has_rules(state.pipeline):
        return next(queued, None)
    front = list(islice(queued, _LOOK_AHEAD))
    if len(front) < _LOOK_AHEAD or not held_keys(world, state, front[0], now):
        return next((run for run in front if not held_keys(world, state, run, now)), None)
    # A long queue may be nearly all held, so the ready keys lead to their runs.
    runs, found = state.runs, dict(state.runs.begun)
    others = (*runs.running.values(), *runs.retrying.values(), *runs.fills.values(), *found.values())
    ready = ready_keys(world, state, runs.live_keys - union(run.keys for run in others), now)
    found |= {run.id: run for key in ready.head(_LOOK_AHEAD) if (run := state.runs.holder(key))}
    found |= {run.id: run for run in front if run.keys & ready}
    waiting = (run for run in found.values() if run.status is Status.QUEUED and not run.is_fill)
    in_order = sorted(waiting, key=lambda run: (run.rank, run.id))
    return next((run for run in in_order if not held_keys(world, state, run, now)), None)


def readiness_hold(world: World, state: PipelineState, keys: KeySet, now: float) -> Reason:
    """Why the first of `keys`, which aren't ready, isn't."""
    key, kind = keys.head(1), state.pipeline.partitions
    subject = f"{world.describe(kind, key)} waits".lstrip()
    if gap := next(input_gaps(world, state, key, now), None):
        missing = world.describe(gap.kind, gap.missing, 3)
        return Reason("inputs", f"{subject} for {gap.writer or gap.dataset} {missing}")
    return Reason("inputs", f"{subject} for {world.describe(kind, key.shift(-1))}, the partition before it")
