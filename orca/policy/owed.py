"""Which partitions are owed a run, and by what. A trigger only says which causes it acts on."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from enum import Flag, auto

from orca.errors import UsageError
from orca.partitions import EMPTY, KeySet, union
from orca.policy.ageing import frozen, reruns_due, reruns_to_come
from orca.policy.code import old_code
from orca.policy.due import partitioned_inputs, planned_keys, requested
from orca.policy.fires import fire_index, fire_keys, first_unfired
from orca.policy.ranges import coverage_range, ended, in_bounds, left_out
from orca.policy.reaching import changed_keys
from orca.policy.readiness import reading_partial, without_step
from orca.policy.rebuilds import reserved_keys
from orca.project import ALL, Makes, Pipeline
from orca.state import Fact, PipelineState, World


class Cause(Flag):
    """Why a partition may need a run."""

    MISSING = auto()  # no success under this data version, and not skipped
    PARTIAL = auto()  # a partial success, of a partition that could now come out whole
    STALE = auto()
    INPUT_CHANGED = auto()  # stale, and not just because an input was when a mark forgot it
    FAILED = auto()  # its last attempt broke off, or was rejected
    OLD_CODE = auto()
    UNWRITTEN = auto()  # it was built before any step wrote a dataset that is now read


_UNDONE = Cause.MISSING | Cause.PARTIAL


def out_of_date(world: World, state: PipelineState, keys: KeySet, causes: Cause, now: float) -> KeySet:
    """Those of `keys` that have any of `causes`."""
    found, pipeline = EMPTY, state.pipeline
    if Cause.MISSING in causes:
        found |= keys - state.built - state.keys(Fact.SKIPPED)
    if Cause.STALE in causes:
        found |= keys & state.built & state.keys(Fact.STALE)
    if Cause.INPUT_CHANGED in causes:
        found |= keys & state.built & state.changed_since_success
    if Cause.FAILED in causes:
        found |= keys & (state.keys(Fact.UNFINISHED) | state.keys(Fact.SUSPECT))
    if Cause.OLD_CODE in causes:
        found |= keys & old_code(state)
    if Cause.UNWRITTEN in causes:
        read = (dataset for dataset in pipeline.writes if dataset in world.project.readers)
        found |= keys & union(without_step(state, dataset) for dataset in read)
    if Cause.PARTIAL in causes and (partial := keys & state.built & state.keys(Fact.PARTIAL)):
        partial = ended(pipeline, partial, now)
        # Most readers wait for whole inputs. The others would only come out partial again.
        waits = pipeline.wait_for_inputs and not pipeline.sensor
        found |= partial if waits else partial - reading_partial(world, state, partial, now)
    return found


def unclaimed(world: World, state: PipelineState, keys: KeySet) -> KeySet:
    """Those of `keys` that no live run has, and that no rebuild gets next."""
    return keys - state.runs.live_keys - reserved_keys(world, state.name)


def _maintained_causes(pipeline: Pipeline) -> Cause:
    """Why a fill takes a partition that is done."""
    causes = Cause.OLD_CODE | Cause.UNWRITTEN if pipeline.maintain else Cause(0)
    waits_for_fire = pipeline.schedule and pipeline.steps[0].makes == Makes.VERSIONS
    if waits_for_fire or pipeline.keeps_history:  # another run would leave what the old code made
        causes &= ~Cause.OLD_CODE
    return causes | Cause.INPUT_CHANGED if pipeline.refreshes else causes


def untried(world: World, state: PipelineState, now: float) -> KeySet:
    """What a fill of the whole range has yet to take. It tries each partition once for each cause."""
    pipeline = state.pipeline
    keys = coverage_range(state, now) - state.runs.live_keys - state.keys(Fact.TRIED)
    return out_of_date(
        world, state, keys, _UNDONE | _maintained_causes(pipeline) if pipeline.maintain else _UNDONE, now
    )


def left_to_fill(world: World, state: PipelineState, now: float) -> KeySet:
    """What fill runs are owed now. Keys that a sensor has are left to it."""
    if not state.pipeline.has_fill:
        return EMPTY
    keys = untried(world, state, now) if state.pipeline.fills_all else EMPTY
    if world.rebuilds:  # or what a rebuild's earlier levels make stale would be run twice
        keys -= planned_keys(world, state) & state.done
    return (keys | (reruns_due(state, now) - state.runs.live_keys)) - state.pending.keys - frozen(state, now)


def left_partial(world: World, state: PipelineState, now: float) -> KeySet:
    """The partial partitions that are owed their last run, and haven't had a try at it."""
    pipeline, live, unfinished = state.pipeline, state.runs.live_keys, state.keys(Fact.UNFINISHED)
    left = in_bounds(pipeline, state.keys(Fact.PARTIAL) - live - unfinished)
    going_to_be = ended(pipeline, state.unfinished_early & live, now)
    return out_of_date(world, state, left, Cause.PARTIAL, now) | going_to_be


def also_run_by_fire(world: World, state: PipelineState, at: float, now: float) -> KeySet:
    """What a fire at `at` runs besides its own partition."""
    pipeline = state.pipeline
    if pipeline.fills_all or not pipeline.grid.timed:
        return EMPTY
    keys = left_partial(world, state, now)
    if pipeline.catchup == ALL:
        passed = in_bounds(pipeline, KeySet.span(first_unfired(state), pipeline.grid.last_ended(at) + 1))
        keys |= out_of_date(world, state, passed - state.runs.live_keys - state.unsound, Cause.MISSING, now)
    return keys - fire_keys(pipeline, at)


def will_run(world: World, state: PipelineState, keys: KeySet, now: float) -> KeySet:
    """Those of `keys` that will be run, or turn whole, with no one asking."""
    pipeline, found = state.pipeline, keys & requested(world, state)
    if not (keys := keys - found - frozen(state, now)):
        return found
    found |= keys & reruns_to_come(state)
    if pipeline.fills_all:
        found |= out_of_date(
            world,
            state,
            in_bounds(pipeline, keys) - state.keys(Fact.TRIED),
            _maintained_causes(pipeline),
            now,
        )
        found |= in_bounds(pipeline, keys) - state.done - state.keys(Fact.TRIED) - state.keys(Fact.SKIPPED)
    elif pipeline.schedule or pipeline.sensor:
        partial = (keys & state.keys(Fact.PARTIAL)) - state.keys(Fact.UNFINISHED)
        # Beside partitioned inputs, one without partitions is a lookup table, which may not change again.
        found |= (
            partial - state.keys(Fact.KEYLESS)
            if partitioned_inputs(world, state) and not pipeline.schedule
            else partial
        )
    if state.next_fire is not None:
        found |= keys if not pipeline.grid.timed else _by_later_fires(state, state.next_fire, keys)
    if pipeline.sensor:
        found |= keys & _about_to_be_sensed(world, state, now)
    return found


def _by_later_fires(state: PipelineState, next_fire: int, keys: KeySet) -> KeySet:
    pipeline = state.pipeline
    own = keys.within(fire_index(pipeline, next_fire), None)
    passed = EMPTY if pipeline.catchup != ALL else keys.within(first_unfired(state), None) - state.attempted
    return in_bounds(pipeline, own | passed)


def _about_to_be_sensed(world: World, state: PipelineState, now: float) -> KeySet:
    """What the snapshots reach that are waiting for their writers' runs."""
    reader, keys = state.pipeline, EMPTY
    writers = {writer.name for writer in world.project.writers_to(reader)}
    for commit in (commit for name in writers for commit in world.unseen.get(name, {}).values()):
        writer = world.states[str(commit.pipeline)]
        if stuck := (commit.source & writer.unsound & left_out(writer)) - writer.runs.running_keys:
            # Nothing can mend a key that is left out, and only a snapshot that names none is shown in parts.
            if commit.named is not None or stuck == commit.source:
                continue
            commit = replace(commit, source=commit.source - stuck)
        with suppress(UsageError):
            keys |= changed_keys(world, commit, reader, now) if commit.dataset in reader.inputs else EMPTY
    return keys
