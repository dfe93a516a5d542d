"""Records snapshots, and marks what they put out of date."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from orca.engine.showing import add_pending, show
from orca.engine.waits import note_new_work
from orca.errors import UsageError
from orca.partitions import ALL_KEYS, WHOLE, KeySet, Kind, convert_all, parse_keyed, parse_keys
from orca.policy.members import reading_by_pattern
from orca.policy.ranges import in_bounds, left_out
from orca.policy.reaching import changed_keys, changed_left_out, named_sets
from orca.policy.readiness import successors
from orca.policy.rebuilds import is_keyed
from orca.state import Commit, Fact, PipelineState, World, builds
from orca.state.records import MADE_UP_ID
from orca.state.sources import Found

_LONGEST_CAUSE = 200  # characters of a change's keys that a build record keeps


def new_commit(world: World, dataset: str, snapshot: str | None, keys: str | None, now: float) -> Commit:
    world.last_ids.commit += 1
    return Commit(
        world.last_ids.commit, dataset, snapshot or f"{MADE_UP_ID}{world.last_ids.commit}", now, keys
    )


def commit_outside(world: World, dataset: str, keys: str | None, snapshot: str | None, now: float) -> Commit:
    """Records a snapshot that something other than orca wrote. Sensors see it at once."""
    commit = new_commit(world, dataset, snapshot, keys, now)
    note_arrival(world, dataset, keys)
    note_new_work(world, record(world, commit, now) | show(world, commit, None, now), now)
    return commit


def adopt(world: World, dataset: str, existing: Sequence[Found], now: float) -> None:
    """Takes what a dataset holds when it is first polled as seen, with no run.

    But to a reader whose pattern has just gained the dataset, all of that is new.
    """
    if not existing:
        return
    before = reading_by_pattern(world, dataset)
    for found in existing:
        world.journal.adopted.append((dataset, found.snapshot, found.keys or ""))
        note_arrival(world, dataset, found.keys)
    for name, keys in reading_by_pattern(world, dataset).items():
        note_new_members(world, world.states[name], keys - before[name], dataset, now)


def note_new_members(world: World, state: PipelineState, keys: KeySet, by: str, now: float) -> None:
    """A pattern has gained or lost data that `keys` read, and no snapshot will say so."""
    if keys:
        _note_change(world, state, keys, by)
        if state.pipeline.sensor:
            add_pending(world, state, keys, now)


def _number_keys(world: World, dataset: str, keys: str) -> None:
    if keys != ALL_KEYS and is_keyed(world.project, dataset):
        with suppress(UsageError):  # each sensor records why it can't use them
            world.names.add(parse_keyed(keys))


def note_arrival(world: World, dataset: str, keys: str | None, as_hole: bool = False) -> None:
    if keys is None:
        arrived = {Kind.NONE: KeySet.one(WHOLE)}
    else:
        _number_keys(world, dataset, keys)
        arrived = named_sets(world, keys)
    for kind, each in arrived.items():
        if as_hole:
            world.ledger.add(
                dataset, Fact.HOLE, kind.value, each - world.ledger.get(dataset, Fact.ARRIVED, kind)
            )
        else:
            world.ledger.add(dataset, Fact.ARRIVED, kind.value, each)
            world.ledger.remove(dataset, Fact.HOLE, kind.value, each)
    world.touch_dataset(dataset)


def names_all(named: str | None, writer: PipelineState, keys: KeySet) -> bool:
    """Whether a step's snapshot that names those keys, or none, covers `keys` of its own pipeline."""
    if named in (None, ALL_KEYS):
        return True
    with suppress(UsageError):
        return keys <= convert_all(parse_keys(str(named)), writer.pipeline.grid)
    return True  # its keys aren't times, so they are meant for keyed readers


def record(world: World, commit: Commit, now: float) -> dict[str, KeySet]:
    """Saves a commit, and notes the change in each partition that reads it. Returns the maintained ones."""
    world.save_commit(commit)
    if commit.pipeline and commit.named:
        _number_keys(world, commit.dataset, commit.named)
    maintained, readers = {}, world.project.readers.get(commit.dataset, ())
    for reader in readers:
        state = world.states[reader.name]
        with suppress(UsageError):  # keys that mean nothing to a reader change nothing in it
            keys = changed_keys(world, commit, reader, now)
            if keys & (state.attempted | state.keys(Fact.TRIED)):
                _note_change(world, state, keys, _cause(world, commit))
            if reader.refreshes:
                maintained[reader.name] = keys
    for reader in (*readers, *world.retired_readers.get(commit.dataset, ())):
        state = world.states[reader.name]
        if keys := changed_left_out(world, commit, state, now):  # or it would pass for done if it came back
            _note_change(world, state, keys, _cause(world, commit))
    return maintained


def _cause(world: World, commit: Commit) -> str:
    named = commit.named or world.describe(commit.kind, commit.source, 3)
    return f"{commit.dataset} {named[:_LONGEST_CAUSE]}".strip()


def _note_change(world: World, state: PipelineState, keys: KeySet, by: str) -> None:
    builds.note_change(world, state, keys, by)
    if state.pipeline.refreshes:  # a new cause gets a new try
        world.forget(state, Fact.TRIED, keys)


def note_change_in_sequence(
    world: World, state: PipelineState, keys: KeySet, but: KeySet, now: float
) -> None:
    """In a sequence, a change to `keys` is a change to an input of the partitions that follow them."""
    if not (keys and (steps := state.pipeline.sequence_reach)):
        return
    after = state.pipeline.grid.spread(successors(state, keys), steps - 1)
    later_left_out = left_out(state).within(keys.first, (keys | after).last + 1) - keys - but
    after = in_bounds(state.pipeline, after - keys - but) & state.attempted
    _note_change(world, state, after | later_left_out, world.subject(state.name, keys))
    if state.pipeline.sensor:
        add_pending(world, state, after, now)
