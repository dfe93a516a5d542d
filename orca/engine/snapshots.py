"""Records snapshots and shows them to sensors."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from orca.errors import UsageError
from orca.partitions import EMPTY, WHOLE, KeySet, Kind, parse_keyed
from orca.policy.rebuilds import ALL_KEYS, is_keyed
from orca.policy.sensing import named_sets, overlapping, overtaken_keys, reached_keys
from orca.state import Commit, Fact, PipelineState, Rebuild, Run, World
from orca.state.records import MADE_UP_ID, Sensing
from orca.state.sources import Found


def new_commit_id(world: World) -> int:
    world.last_ids.commit += 1
    return world.last_ids.commit


def commit_outside(world: World, dataset: str, keys: str | None, snapshot: str | None, now: float) -> Commit:
    """Records a snapshot that something other than orca wrote. Sensors see it at once."""
    commit_id = new_commit_id(world)
    commit = Commit(commit_id, dataset, snapshot or f"{MADE_UP_ID}{commit_id}", now, keys)
    note_arrival(world, dataset, keys)
    record(world, commit, now)
    show(world, commit, None, now)
    return commit


def adopt(world: World, dataset: str, existing: Iterable[Found]) -> None:
    """Takes what a dataset holds when it is first polled as seen, with no run."""
    for found in existing:
        world.journal.adopted.append((dataset, found.snapshot, found.keys or ""))
        note_arrival(world, dataset, found.keys)


def _number_keys(world: World, dataset: str, keys: str) -> None:
    if keys != ALL_KEYS and is_keyed(world.project, dataset):
        with suppress(UsageError):  # each sensor records why it can't use them
            world.names.add(parse_keyed(keys))


def note_arrival(world: World, dataset: str, keys: str | None) -> None:
    if keys is None:
        arrived = {Kind.NONE: KeySet.one(WHOLE)}
    else:
        _number_keys(world, dataset, keys)
        arrived = named_sets(world, keys)
    for kind, each in arrived.items():
        world.ledger.add(dataset, Fact.ARRIVED, kind.value, each)
    world.touched.add(dataset)


def record(world: World, commit: Commit, now: float) -> None:
    """Saves a commit, and marks what it overtakes: being later is a matter of order, not of clocks."""
    world.save_commit(commit)
    if commit.run and commit.named:
        _number_keys(world, commit.dataset, commit.named)
    for reader in world.project.readers.get(commit.dataset, ()):
        state, keys = world.states[reader.name], overtaken_keys(world, commit, reader, now)
        for done in world.ledger.scopes(reader.name, Fact.DONE).values():  # a version may be put back
            world.note(state, Fact.STALE, keys & done)
        holders = {run.id: run for key in keys & state.runs.live_keys if (run := state.runs.holder(key))}
        for run in (*holders.values(), *state.runs.failed_over(keys)):
            if run.attempts:
                run.overtaken |= keys & run.keys
                world.save_run(run)


def show(world: World, commit: Commit, rebuild: Rebuild | None, now: float) -> None:
    """Makes the commit's keys pending in each sensor that reads it, unless `rebuild` runs that one itself."""
    commit.seen = True
    world.save_commit(commit)
    for reader in world.project.readers.get(commit.dataset, ()):
        if not reader.sensor:
            continue
        try:
            keys, note = reached_keys(world, commit, reader, now), ""
        except UsageError as error:
            keys, note = EMPTY, str(error)
        if rebuild and reader.name in rebuild.plan:
            rebuild.plan[reader.name].held |= keys
            world.save_rebuild(rebuild)
            note = f"left to rebuild {rebuild.id}"
        else:
            add_pending(world, world.states[reader.name], keys, now)
        described = world.describe(reader.partitions, keys, None)
        world.journal.sensed.append(Sensing(commit.id, reader.name, described, world.last_ids.run, note))


def show_finished(world: World, run: Run, finished: KeySet, now: float) -> None:
    """Shows sensors what `run` committed for the keys that it has `finished`."""
    rebuild = world.rebuilds.get(run.rebuild) if run.rebuild else None
    for commit in list(world.unseen.get(run.id, {}).values()):
        if commit.source <= finished:
            show(world, commit, rebuild, now)
        elif commit.named is None and (part := commit.source & finished):
            # A gather step's commit, after which a mapped step failed for some of its keys.
            show(world, replace(commit, id=new_commit_id(world), source=part), rebuild, now)
            commit.source -= part
            world.save_commit(commit)


def retire_commits(world: World, ended: Run, now: float) -> None:
    """Disposes of a run's unseen commits for keys that another run has since finished and committed."""
    for commit in list(world.unseen.get(ended.id, {}).values()):
        if commit.source & ended.owed:
            continue
        if commit.named is None:
            commit.seen, commit.note = True, "replaced before any sensor saw it"
            world.save_commit(commit)
        else:
            show(world, commit, None, now)  # the other run may not have named these keys


def add_pending(world: World, state: PipelineState, keys: KeySet, now: float) -> None:
    world.save_pending(state, dict.fromkeys(keys - state.pending.keys, now))


def restart_waits(world: World, state: PipelineState, keys: KeySet, now: float) -> None:
    """A fill or backfill has finished `keys`, so sensors downstream wait afresh for its next ones."""
    if state.retired or not any(dataset in world.project.readers for dataset in state.pipeline.writes):
        return
    for name in world.graph.downstream(state.name):
        reader = world.states[name]
        if reader.pending.keys:
            waiting = overlapping(state.pipeline, keys, reader.pipeline, reader.pending.keys)
            world.save_pending(reader, dict.fromkeys(waiting, now))
