"""Shows snapshots to sensors, once their partitions are sound."""

from __future__ import annotations

from dataclasses import replace
from math import inf

from orca.errors import UsageError
from orca.partitions import EMPTY, KeySet, Kind, union
from orca.policy.ageing import frozen
from orca.policy.due import keys_with_input
from orca.policy.reaching import names_keys
from orca.policy.sensing import sensed_keys
from orca.state import Commit, Fact, PipelineState, Rebuild, World
from orca.state.records import Sensing


def show_finished(world: World, state: PipelineState, now: float, ending: int | None = None) -> None:
    """Shows sensors the pipeline's snapshots of keys that are sound, whichever run made them so.

    A running run keeps its snapshots until its attempt is `ending`, so that sensors take them together.
    """
    if state.name not in world.unseen:
        return
    unsound = state.unsound
    for commit in list(world.unseen[state.name].values()):
        if (commit.run in world.running and commit.run != ending) or not (sound := commit.source - unsound):
            continue
        rebuild = _rebuild_of(world, state, commit)
        if sound == commit.source:
            show(world, commit, rebuild, now)
        elif commit.named is None:
            # A gather step's commit, after which a mapped step failed for some of its keys.
            world.last_ids.commit += 1
            show(world, replace(commit, id=world.last_ids.commit, source=sound), rebuild, now, commit.id)
            commit.source -= sound
            world.save_commit(commit)


def _rebuild_of(world: World, state: PipelineState, commit: Commit) -> Rebuild | None:
    for rebuild in world.rebuilds.values():
        if commit.run and (entry := rebuild.plan.get(state.name)) and entry.run == commit.run:
            return rebuild
    return None


def show(
    world: World, commit: Commit, rebuild: Rebuild | None, now: float, split_from: int | None = None
) -> dict[str, KeySet]:
    """Makes the commit's keys pending in each sensor, except those that `rebuild` runs. Returns them.

    A commit that was `split_from` another, given by its ID, is as old as that one.
    """
    commit.seen, sensed = True, {}
    world.save_commit(commit)
    for each in world.project.readers.get(commit.dataset, ()):
        state = world.states[each.name]
        reader = state.pipeline  # in the middle of a registration, this is newer than the project's
        if not (reader.sensor and commit.dataset in reader.inputs):
            continue
        try:
            keys, note = sensed_keys(world, commit, state, now), ""
        except UsageError as error:
            keys, note = EMPTY, str(error)
        if too_old := keys & frozen(state, now):
            keys -= too_old
            note = "" if keys else f"{world.describe(reader.partitions, too_old)} is frozen"
        described = world.describe(reader.partitions, keys, None)
        if names_keys(world, commit, reader) or reader.partitions is Kind.NONE:
            world.forget(state, Fact.KEYLESS, keys)
            keys = _unanswered(state, keys, split_from or commit.id)
        else:
            # Beside keyed data, such a snapshot is of a lookup table, and no sign that more is to come.
            world.note(state, Fact.KEYLESS, keys - keys_with_input(world, state, keys))
        entry = rebuild.plan.get(reader.name) if rebuild else None
        if rebuild and entry and (to_come := keys & entry.unqueued):
            entry.deferred |= to_come
            world.save_rebuild(rebuild)
            keys -= to_come
            note = "" if keys else f"left to rebuild {rebuild.id}"
        add_pending(world, state, keys, now)
        sensed[reader.name] = keys
        world.journal.sensed.append(Sensing(commit.id, reader.name, described, world.last_ids.run, note))
    return sensed


def _unanswered(state: PipelineState, keys: KeySet, commit_id: int) -> KeySet:
    """`keys`, less those that have begun an attempt since that commit, or since their inputs last changed."""
    have_read_it = union(each for _, last_id, each in _unseen_reads(state) if commit_id <= last_id)
    return keys - (state.attempted - (state.changed_since_attempt - have_read_it))


def add_pending(world: World, state: PipelineState, keys: KeySet, now: float) -> None:
    world.save_pending(state, dict.fromkeys(keys - state.pending.keys - frozen(state, now), now))


def note_unseen_read(world: World, state: PipelineState, keys: KeySet) -> None:
    """`keys` are beginning, so they read what running runs have written and still keep from sensors.

    Only a reader that may go without waiting needs the note. For any other, a later change either is
    shown too or holds it, so `changed_since_attempt` says enough.
    """
    reader = state.pipeline
    always_waits = reader.wait_for_inputs and all(read.wait_at_most is None for read in reader.reads)
    if always_waits or not reader.sensor:
        return
    writers = {writer.name for writer in world.project.writers_to(reader)}
    commits = (commit for name in writers for commit in world.unseen.get(name, {}).values())
    kept = [commit.id for commit in commits if commit.run in world.running]
    oldest = min(kept, default=inf)
    for scope, last_id, noted in _unseen_reads(state):
        if last_id < oldest:  # the runs that kept those commits have stopped
            world.ledger.remove(state.name, Fact.READ_UNSEEN, scope, noted)
    if kept:
        world.note(state, Fact.READ_UNSEEN, keys, f"{reader.partitions} {max(kept)}")


def _unseen_reads(state: PipelineState) -> list[tuple[str, int, KeySet]]:
    """Each note's scope, the ID of the last commit that was then kept back, and the keys that read it."""
    return [(scope, int(scope.split()[1]), keys) for scope, keys in state.by_scope(Fact.READ_UNSEEN)]
