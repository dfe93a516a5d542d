"""Whether a partition may start: its inputs are ready, and so is the one before it.

This is the one rule that every trigger passes through. A partition that fails it waits, and takes no slot.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from orca.partitions import EMPTY, WHOLE, KeySet, Kind, union
from orca.policy.ageing import frozen
from orca.policy.code import old_code
from orca.policy.due import due_keys
from orca.policy.inputs import Input, declared, holes, inputs_of, keys_with_data, read_by
from orca.policy.ranges import coverage_range, ended, in_bounds
from orca.policy.reason import Code, Reason
from orca.project import Needs, Pipeline
from orca.state import Fact, PipelineState, World
from orca.state.builds import recipe_wrote


@dataclass(frozen=True)
class Gap:
    """Partitions of an input that aren't ready, and those of the reader that wait for them."""

    dataset: str
    writer: str | None  # None for an outside dataset
    kind: Kind
    missing: KeySet
    holds: KeySet


def can_wait(pipeline: Pipeline) -> bool:
    return bool(pipeline.sequential or pipeline.reads)


def input_gaps(
    world: World, state: PipelineState, keys: KeySet, now: float, *, running: bool = False
) -> Iterator[Gap]:
    """What `keys` wait for. Until they are `running`, that includes all the keys of a running writer."""
    reader = state.pipeline
    for each in inputs_of(world, reader) if keys else ():
        if reader.wait_for_inputs:
            gap = gap_in(world, reader, each, keys, now, running)
        else:
            gap = _gap(each, [(keys, _rejected(each))])
        if gap:
            yield gap


def gap_in(
    world: World, reader: Pipeline, each: Input, keys: KeySet, now: float, running: bool = False
) -> Gap | None:
    """What `keys` would wait for of one input, if they waited at all."""
    still_waiting = keys - past_wait_at_most(reader, each, keys, now)
    waits = [
        (keys, _being_written(each, running) | _rejected(each)),
        *(_waits(world, reader, each, still_waiting, now) if still_waiting else ()),
    ]
    gap = _gap(each, waits)
    first = _first_of_table(world, each, still_waiting, now)
    if gap and first:
        return replace(gap, missing=gap.missing | first.missing, holds=gap.holds | first.holds)
    return gap or first


def _first_of_table(world: World, each: Input, keys: KeySet, now: float) -> Gap | None:
    """An input has no table until its first partition, so even keys that wait for no other wait for that."""
    writer = each.writer
    if not (writer and each.read.needs == Needs.DATA and writer.pipeline.fills_all) or writer.ever_built:
        return None
    to_come = coverage_range(writer, now) - holes(world, each)
    if each.dependency.reader.timed:
        keys -= each.dependency.forward(to_come, keys)
    if not (to_come and keys):
        return None
    return Gap(each.read.dataset, writer.name, each.dependency.source.kind, to_come.head(1), keys)


def _rejected(each: Input) -> KeySet:
    """These hold every reader, whatever it says about waiting."""
    return each.writer.keys(Fact.SUSPECT) if each.writer else EMPTY


def _gap(each: Input, waits: list[tuple[KeySet, KeySet]]) -> Gap | None:
    missing = holds = EMPTY
    for who, unready in waits:
        if unready := unready and read_by(each, who, unready) & unready:
            missing, holds = missing | unready, holds | each.dependency.forward(unready, who)
    if not holds:
        return None
    writer = each.writer.name if each.writer else None
    return Gap(each.read.dataset, writer, each.dependency.source.kind, missing, holds)


def past_wait_at_most(reader: Pipeline, each: Input, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` that have waited `wait_at_most` for an input, and go without it."""
    if (most := each.read.wait_at_most) is None:
        return EMPTY
    return ended(reader, keys, now - most) if most else keys


def gone_without(world: World, reader: Pipeline, keys: KeySet, now: float) -> Iterator[Gap]:
    """What `keys` lack and don't wait for: by `wait_at_most`, or because their reader has no partitions."""
    strict = replace(reader, wait_for_inputs=True)
    for each in inputs_of(world, reader) if reader.wait_for_inputs else ():
        unpartitioned = reader.partitions is Kind.NONE and each.has_partitions
        if not (unpartitioned or past_wait_at_most(reader, each, keys, now)):
            continue
        awaited = gap_in(world, reader, each, keys, now)
        each = each._replace(read=replace(each.read, wait_at_most=None))
        gap = gap_in(world, strict, each, keys, now)
        if unpartitioned and each.writer and (flawed := _flawed(each.writer)):
            missing = flawed | (gap.missing if gap else EMPTY)
            gap = Gap(each.read.dataset, each.writer.name, each.dependency.source.kind, missing, keys)
        if gap and (missing := gap.missing - (awaited.missing if awaited else EMPTY)):
            yield replace(gap, missing=missing)


def _flawed(writer: PipelineState) -> KeySet:
    return in_bounds(writer.pipeline, writer.unsound | writer.keys(Fact.PARTIAL))


def _being_written(each: Input, running: bool) -> KeySet:
    if each.writer is None or not each.writer.runs.running:
        return EMPTY
    keys = each.writer.runs.running_keys
    return keys & each.writer.keys(Fact.UNFINISHED) if running else keys


def _waits(
    world: World, reader: Pipeline, each: Input, keys: KeySet, now: float
) -> Iterator[tuple[KeySet, KeySet]]:
    """Each rule as a pair: the reader's keys that it applies to, and the input's keys that it waits for."""
    writer, unpartitioned = each.writer, reader.partitions is Kind.NONE
    waits_for_all = reader.wait_for_inputs is True and each.has_partitions
    if writer:  # what is being written, or was left half written
        yield keys, writer.unsound - writer.keys(Fact.UPGRADED) if unpartitioned else writer.unsound
    elif unpartitioned or not each.has_partitions:
        return
    if writer and each.read.needs == Needs.FRESH and _is_behind(writer, now):
        # Snapshots may come faster than the writer runs, and then it is never fresh for long.
        yield keys - world.states[reader.name].waits.starved, KeySet.one(WHOLE)
    if unpartitioned and each.has_partitions and not waits_for_all:
        return  # it has no end, so there is no moment at which the input should be complete

    needed = _needed(world, reader, each, keys, now)
    data = keys_with_data(world, each) - (without_step(writer, each.read.dataset) if writer else EMPTY)
    absent = needed - data - holes(world, each)
    if waits_for_all:
        yield keys, absent
    elif absent:
        # What was attempted, and has no success that counts.
        yield keys, absent & writer.attempted if writer else EMPTY
        # What is due: once the reader has ended or, for a sensor, while the input has nothing at all for it.
        without_data = keys - each.dependency.forward(needed & data, keys)
        waiting = ended(reader, keys, now) if each.has_partitions else keys
        if waiting := waiting | without_data if reader.sensor else waiting:
            yield waiting, due_keys(world, each, absent & read_by(each, waiting, absent), now)
        if each.read.dataset in world.project.fed_by_files:  # a first file
            yield without_data - each.dependency.forward(needed - absent, keys), absent
    if writer and not (reader.sensor or unpartitioned or each.dependency.source_is_longer):
        yield ended(reader, keys, now), writer.keys(Fact.PARTIAL)


def _is_behind(writer: PipelineState, now: float) -> bool:
    is_overdue = writer.next_fire is not None and writer.next_fire <= now
    return bool(
        writer.changed_since_success or writer.runs.live_keys or writer.keys(Fact.FIRED) or is_overdue
    )


def _needed(world: World, reader: Pipeline, each: Input, keys: KeySet, now: float) -> KeySet:
    """The input's partitions that `keys` read, and that could exist."""
    if each.writer:
        return read_by(
            each, keys, coverage_range(each.writer, now) if reader.partitions is Kind.NONE else EMPTY
        )
    if reader.first is None or declared(world.project, each.read.dataset).start:
        return read_by(each, keys)
    # Unless told otherwise, orca doesn't expect an outside dataset to go back further than its reader.
    return read_by(each, keys).within(each.dependency.first_read(reader.first), None)


def without_step(writer: PipelineState, dataset: str) -> KeySet:
    """The writer's partitions that were built before any step of it wrote `dataset`."""
    recipes = writer.by_scope(Fact.MADE_BY)
    return union(keys for made_by, keys in recipes if not recipe_wrote(made_by, writer.pipeline, dataset))


def reading_partial(
    world: World, state: PipelineState, keys: KeySet, now: float, remade: KeySet = EMPTY
) -> KeySet:
    """Those of `keys` that would come out partial because an input is. `remade` keys are made with them."""
    reader, found = state.pipeline, EMPTY
    for each in inputs_of(world, reader) if reader.grid.timed else ():
        if each.writer and not each.dependency.source_is_longer and (partial := _partial_data(each.writer)):
            found |= each.dependency.forward(partial, keys - past_wait_at_most(reader, each, keys, now))
    if reader.sequential is True:
        found |= keys & successors(state, _partial_data(state) - remade)
    return found


def _partial_data(state: PipelineState) -> KeySet:
    """With what unfinished early attempts wrote, which a later key or a reader that doesn't wait can see."""
    return in_bounds(state.pipeline, state.keys(Fact.PARTIAL) | state.unfinished_early)


def early_keys(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` that would come out partial if they began `now`, in one process."""
    if state.pipeline.takes_pictures:
        return EMPTY
    early = (keys - ended(state.pipeline, keys, now)) | reading_partial(world, state, keys, now, keys)
    return state.pipeline.grid.reached_from(keys, early) if state.pipeline.sequential is True else early


def _waiting_for_inputs(
    world: World, state: PipelineState, keys: KeySet, now: float, running: bool
) -> KeySet:
    return union(gap.holds for gap in input_gaps(world, state, keys, now, running=running))


def successors(state: PipelineState, keys: KeySet) -> KeySet:
    """In a sequence, the keys that follow `keys`. Nothing follows one that `start` has since left out."""
    return _straight_after(state, keys.within(state.pipeline.first, None))


def _straight_after(state: PipelineState, keys: KeySet) -> KeySet:
    """A skipped key is passed over."""
    grid = state.pipeline.grid
    after = grid.shift(grid.on_calendar(keys), 1)
    return after | grid.shift(grid.reached_from(state.keys(Fact.SKIPPED), after), 1)


def may_follow(state: PipelineState, now: float) -> KeySet:
    """In a sequence, the keys whose predecessor is built, and isn't being made again or left broken."""
    pipeline, grid = state.pipeline, state.pipeline.grid
    ready = state.built - state.unsound - state.runs.live_keys - state.pending.keys - state.keys(Fact.FIRED)
    if pipeline.sequential is True and not pipeline.sensor:
        # A partial one is no input for a partition that has ended.
        ready -= state.keys(Fact.PARTIAL).within(None, grid.last_through(grid.last_ended(now)))
    if pipeline.sequential is True and pipeline.maintain:
        # Or all that follows one failed day would be run now, and again when that is mended.
        outdated = (state.changed_since_success | old_code(state)) & coverage_range(state, now)
        ready -= outdated - state.keys(Fact.TRIED) - frozen(state, now)
    return _straight_after(
        state, ready if pipeline.first is None else ready | KeySet.one(grid.step(pipeline.first, -1))
    )


def ready_keys(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` that could each start now."""
    ready = keys - _waiting_for_inputs(world, state, keys, now, False)
    return ready & may_follow(state, now) if state.pipeline.sequential else ready


def ready_together(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` that one run could finish: in a sequence, a ready key brings those after it."""
    with_inputs = keys - _waiting_for_inputs(world, state, keys, now, False)
    if not state.pipeline.sequential:
        return with_inputs
    return state.pipeline.grid.reached_from(with_inputs, may_follow(state, now))


def gap_text(world: World, gap: Gap) -> str:
    return f"{gap.writer or gap.dataset} {world.describe(gap.kind, gap.missing, 3)}".rstrip()


def readiness_hold(world: World, state: PipelineState, keys: KeySet, now: float) -> Reason:
    """Why the first of `keys`, which aren't ready, isn't."""
    key, kind = keys.head(1), state.pipeline.partitions
    subject = f"{world.describe(kind, key)} waits".lstrip()
    if gap := next(input_gaps(world, state, key, now), None):
        return Reason(Code.INPUTS, f"{subject} for {gap_text(world, gap)}")
    grid = state.pipeline.grid
    before = grid.shift(key, -1)
    if before <= (skipped := grid.on_calendar(state.keys(Fact.SKIPPED))):
        first_skipped = max(start for start, _ in grid.spans(skipped.within(None, key.first)))
        before = KeySet.one(grid.step(first_skipped, -1))
    return Reason(Code.INPUTS, f"{subject} for {world.describe(kind, before)}, the partition before it")


def next_release(pipeline: Pipeline, now: float) -> float | None:
    """When a `wait_at_most` next runs out."""
    waits = (read.wait_at_most for read in pipeline.reads if read.wait_at_most)
    return min((pipeline.grid.end_of(pipeline.grid.at(now - wait)) + wait for wait in waits), default=None)
