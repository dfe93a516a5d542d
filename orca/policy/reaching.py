"""Which of a reader's partitions a snapshot reaches."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from orca.errors import UsageError
from orca.partitions import ALL_KEYS, EMPTY, WHOLE, Grid, KeySet, Kind, convert, parse_keyed, parse_keys
from orca.policy.inputs import calendar_grids, dataset_grid, dataset_zone, dependency_on
from orca.policy.ranges import coverage_range, existing, in_bounds, left_out
from orca.project import Pipeline
from orca.state import Commit, PipelineState, World

MOST_AHEAD = 100_000  # partitions that haven't begun, for one snapshot; more is a typo, and is dropped


def names_keys(world: World, commit: Commit, reader: Pipeline) -> bool:
    """To a reader by time, a keyed pipeline's snapshot names none, unless its keys are times."""
    if commit.named is None and commit.kind is Kind.KEYED and reader.grid.timed:
        return any(kind.timed for kind in named_sets(world, world.keys_of(commit)))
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


def changed_keys(world: World, commit: Commit, reader: Pipeline, now: float) -> KeySet:
    """The partitions of `reader` that read what `commit` changed. Raises if its keys mean nothing there.

    A snapshot without keys changes only a reader without partitions: last year's days aren't
    out of date because a table of customers was refreshed.
    """
    if reader.partitions is Kind.NONE:
        return KeySet.one(WHOLE)
    if not names_keys(world, commit, reader):
        return EMPTY
    if commit.named == ALL_KEYS:
        keys = coverage_range(world.states[reader.name], now)
        if not keys and reader.partitions is Kind.KEYED:
            raise UsageError("the pipeline is keyed and has had no keys, so @all is empty")
        return keys
    if reader.partitions is Kind.KEYED:
        if commit.named is None and commit.kind.timed:
            raise UsageError(f"its keys are {commit.kind}, and the pipeline is keyed")
        return commit.source if commit.named is None else world.names.known(parse_keyed(commit.named))
    is_own = commit.named is None and commit.kind.timed
    by_kind = {commit.kind: commit.source} if is_own else parse_keys(world.keys_of(commit))
    zone = world.states[commit.pipeline].pipeline.timezone if commit.pipeline else None
    found, why_none = EMPTY, None
    for kind, keys in by_kind.items():
        grid = Grid(kind, zone or dataset_zone(world.project, commit.dataset) or reader.timezone)
        found |= readers_of(world, commit.dataset, keys, grid, reader, now)
        why_none = why_none or _off_calendar(world, commit.dataset, keys, grid, reader)
    if why_none and not found:
        raise UsageError(why_none)
    begun = existing(reader, found, now)
    return begun | (in_bounds(reader, found) - begun).head(MOST_AHEAD)


def changed_left_out(world: World, commit: Commit, state: PipelineState, now: float) -> KeySet:
    """The keys that are left out, and would have read what `commit` changed."""
    if not (keys := left_out(state)) or commit.named == ALL_KEYS:
        return keys
    # A lookback steps over days off, so it matters which of them would come back.
    unbounded = replace(state.pipeline, start=None, end=None)
    forms = [unbounded]
    if unbounded.grid.calendar:
        forms += [replace(unbounded, holidays=()), replace(unbounded, holidays=(), days=None)]
    found = EMPTY
    for reader in forms:
        with suppress(UsageError):
            found |= changed_keys(world, commit, reader, now)
    return keys & found


def _off_calendar(world: World, dataset: str, keys: KeySet, grid: Grid, reader: Pipeline) -> str | None:
    """Why `keys` are no partitions of a dataset, if its calendar lacks them all."""
    why = None
    for own in calendar_grids(world, dataset, reader):
        if not (named := convert(keys, grid, own)) or own.on_calendar(named):
            return None
        why = f"{dataset} has no such partition, as {own.why_outside(named.first)}"
    return why


def readers_of(world: World, dataset: str, keys: KeySet, grid: Grid, reader: Pipeline, now: float) -> KeySet:
    """The partitions of `reader` that read `keys` of a dataset, which are partitions of `grid`.

    A lookback reaches only partitions that have begun. Later ones wait for their own data.
    """
    found, calendars = EMPTY, calendar_grids(world, dataset, reader)
    for read in (read for read in reader.reads if read.dataset == dataset):
        # A calendar and an offset go by the dataset's own partitions, whatever kind its keys were given in.
        for own in calendars or [dataset_grid(world, dataset, reader) if read.offset else grid]:
            own = own if own.timed else grid
            dependency, changed = dependency_on(own, reader, read), convert(keys, grid, own)
            found |= dependency._replace(lookback=0).forward(changed)
            if read.lookback:
                found |= existing(reader, dependency.forward(changed), now)
    return found
