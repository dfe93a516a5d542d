"""Which partitions a snapshot reaches, and which of a sensor's pending keys are ready."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from orca.errors import UsageError
from orca.partitions import (
    EMPTY,
    WHOLE,
    Grid,
    KeySet,
    Kind,
    convert,
    convert_all,
    parse_keyed,
    parse_keys,
    union,
)
from orca.policy.fires import fire_keys
from orca.policy.ranges import coverage_range, existing
from orca.policy.readiness import ready_keys, ready_together
from orca.policy.rebuilds import ALL_KEYS, dataset_zone, reserved_keys
from orca.project import Pipeline
from orca.state import Commit, Fact, PipelineState, Status, World


def names_keys(commit: Commit) -> bool:
    return commit.named is not None or commit.kind is not Kind.NONE


def named_sets(world: World, keys: str) -> dict[Kind, KeySet]:
    """By kind, what `keys` can mean: times, keys of keyed pipelines, both or neither."""
    sets: dict[Kind, KeySet] = {}
    with suppress(UsageError):
        sets |= parse_keys(keys)
    with suppress(UsageError):
        if known := world.names.known(parse_keyed(keys)):
            sets[Kind.KEYED] = known
    return sets


def reached_keys(world: World, commit: Commit, reader: Pipeline, now: float) -> KeySet:
    """The partitions of `reader` that read what `commit` holds. Raises if its keys mean nothing there."""
    if reader.partitions is Kind.NONE:
        return KeySet.one(WHOLE)
    if not names_keys(commit):
        if not reader.grid.timed:
            raise UsageError("it names no keys, and the pipeline is keyed")
        if reader.schedule:
            return fire_keys(reader, now)
        return existing(reader, KeySet.one(reader.grid.at(now)), now)
    if commit.named == ALL_KEYS:
        keys = coverage_range(world.states[reader.name], now)
        if not keys and reader.partitions is Kind.KEYED:
            raise UsageError("the pipeline is keyed and has had no keys, so @all is empty")
        return keys
    if reader.partitions is Kind.KEYED:
        if commit.named is None and commit.kind.timed:
            raise UsageError(f"its keys are {commit.kind}, and the pipeline is keyed")
        return commit.source if commit.named is None else world.names.known(parse_keyed(commit.named))
    if commit.pipeline is None:
        zone = dataset_zone(world.project, commit.dataset)
    else:
        zone = world.states[commit.pipeline].pipeline.timezone
    if commit.named is None and commit.kind.timed:
        keys = convert(commit.source, Grid(commit.kind, zone or reader.timezone), reader.grid)
    else:
        keys = convert_all(parse_keys(world.keys_of(commit)), reader.grid, zone)
    return existing(reader, keys.spread(reader.inputs[commit.dataset]), now)


def overtaken_keys(world: World, commit: Commit, reader: Pipeline, now: float) -> KeySet:
    """The partitions of `reader` that have `commit` among their inputs. One that names no keys is in none."""
    try:
        return reached_keys(world, commit, reader, now) if names_keys(commit) else EMPTY
    except UsageError:
        return EMPTY


def overlapping(upstream: Pipeline, keys: KeySet, reader: Pipeline, among: KeySet) -> KeySet:
    """Of the keys `among` of `reader`, those that overlap `keys` of a pipeline upstream."""
    if not keys:
        return EMPTY
    if upstream.partitions is Kind.NONE:
        return among
    return among & convert(keys, upstream.grid, reader.grid).spread(max(reader.inputs.values(), default=0))


def busy_keys(world: World, state: PipelineState, now: float) -> KeySet:
    """The keys that are live or will run again without anyone asking."""
    live = state.runs.live_keys
    for run in state.runs.begun.values():
        if run.status is Status.QUEUED:  # it has finished what it could, and sensors have seen that
            live -= (
                run.keys - run.owed - union(commit.source for commit in world.unseen.get(run.id, {}).values())
            )
    busy = live | state.pending.keys | state.keys(Fact.REFIRE)
    if holes := busy & state.keys(Fact.SKIPPED):  # what they wait for isn't expected any more
        busy -= holes - ready_keys(world, state, holes, now)
    return busy


def upstream_work(world: World, state: PipelineState, keys: KeySet, now: float) -> dict[str, KeySet]:
    """By pipeline upstream, those of `keys` that it has overlapping work for."""
    found = {}
    for name in world.graph.upstream(state.name):
        upstream = world.states[name]
        if held := overlapping(upstream.pipeline, busy_keys(world, upstream, now), state.pipeline, keys):
            found[name] = held
    return found


@dataclass(frozen=True, slots=True)
class SensorDecision:
    keys: KeySet = EMPTY  # of the next run
    recheck: float | None = None  # when a wait for upstream work may run out


def decide_sensor(world: World, state: PipelineState, now: float) -> SensorDecision:
    pipeline = state.pipeline
    if state.paused:
        return SensorDecision()
    ready = state.pending.keys - state.runs.live_keys - reserved_keys(world, state.name)
    recheck = None
    if ready and pipeline.sensor_wait and (held := union(upstream_work(world, state, ready, now).values())):
        overdue, since = state.pending.older_than(now - pipeline.sensor_wait)
        recheck = None if since is None else since + pipeline.sensor_wait
        ready -= held - overdue
    ready = ready_together(world, state, ready, now)
    return SensorDecision(ready.head(pipeline.keys_per_run) if pipeline.keys_per_run else ready, recheck)
