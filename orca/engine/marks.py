"""A person's word on partitions, and what a sensor's partitions become without a run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from orca.engine import runs, snapshots
from orca.engine.alerts import note_complete
from orca.engine.code import take_as_present
from orca.engine.results import answer_requests
from orca.engine.showing import show_finished
from orca.partitions import EMPTY, KeySet, union
from orca.policy.ageing import AUTOMATIC, frozen
from orca.policy.inputs import keys_reading
from orca.policy.readiness import successors
from orca.policy.sensing import turning_skipped, turning_whole
from orca.policy.states import stale_data
from orca.state import Fact, Outcome, PipelineState, Status, World, builds

Mark = Literal["done", "skipped", "missing"]


def mark(world: World, state: PipelineState, keys: KeySet, how: Mark, now: float) -> None:
    """No step may be going for `keys`: its result would overrule the mark."""
    if how == "missing":
        _forget_progress(world, state, keys)
        _keep_readers_stale(world, state, keys & stale_data(world, state))
        builds.erase(world, state, keys, skipped=False)
        world.forget(state, Fact.TRIED, keys)
        return
    # Adopting data that is already there starts nothing. Vouching for a failure, or for a hole, is news.
    changed = keys & (
        state.unsound | state.runs.failed_keys | state.keys(Fact.SKIPPED) | state.keys(Fact.EMPTY)
    )
    if how == "skipped":
        # Readers may have read what a failure left, or a success that has since been marked as missing.
        changed = keys & (state.attempted | (state.keys(Fact.ERASED) - state.keys(Fact.SKIPPED)))
    runs.drop_keys(world, state, keys, f"its partitions were marked as {how}", now)
    if how == "done":
        for reader, reading in _readers(world, state, keys & state.keys(Fact.ERASED)):
            world.forget(reader, Fact.BEHIND, reading)  # the rerun that they were waiting for won't come
        builds.begin(world, state, keys, None, EMPTY, now)
        builds.succeed(world, state, keys, state.pipeline.data_version, None, Outcome.FINISHED)
        take_as_present(world, state, keys)
    else:
        builds.erase(world, state, keys, skipped=True)
    answer_requests(world, state, keys, now)
    world.forget(state, Fact.TRIED, keys)
    for dataset in state.pipeline.writes if changed else ():
        commit = snapshots.new_commit(world, dataset, None, None, now)
        commit.pipeline, commit.kind, commit.source = state.name, state.pipeline.partitions, changed
        commit.note = f"marked as {how}"
        snapshots.record(world, commit, now)
    snapshots.note_change_in_sequence(world, state, changed, keys, now)
    show_finished(world, state, now)
    note_complete(world, state, now)


def _keep_readers_stale(world: World, state: PipelineState, keys: KeySet) -> None:
    """They show as stale because `keys` are, and must still do so once the record of that is gone."""
    for reader, reading in _readers(world, state, keys):
        builds.keep_stale(world, reader, reading, world.subject(state.name, keys))


def _readers(world: World, state: PipelineState, keys: KeySet) -> Iterator[tuple[PipelineState, KeySet]]:
    """Each pipeline that reads `keys`, with the partitions that do."""
    project = world.project
    for reader in project.readers_from(state.pipeline) if keys else ():
        yield world.states[reader.name], keys_reading(project, reader, {state.name: keys})
    if keys and state.pipeline.sequential is True:
        yield state, successors(state, keys) - keys


def _forget_progress(world: World, state: PipelineState, keys: KeySet) -> None:
    begun = [run for run in state.runs.begun.values() if run.owed & keys]
    for run in (*begun, *state.runs.failed_over(keys)):
        run.progress = {step: done - (keys & run.owed) for step, done in run.progress.items()}
        world.save_run(run)


def settle_sensor(world: World, state: PipelineState, now: float) -> bool:
    """Makes provisional partitions whole, and skips those with no input. Returns whether there were any."""
    if whole := turning_whole(world, state, now):
        builds.make_whole(world, state, whole)
    if skipped := turning_skipped(world, state, now):
        mark(world, state, skipped, "skipped", now)
    return bool(whole or skipped)


def drop_frozen(world: World, state: PipelineState, now: float) -> None:
    """Takes frozen partitions away from the triggers. Runs that a person asked for keep them."""
    if not (keys := frozen(state, now)):
        return
    urgent = takewhile(lambda run: run.is_urgent, state.runs.queued())
    live = (*state.runs.fills.values(), *state.runs.retrying.values(), *urgent)
    by_triggers = (run for run in live if run.trigger in AUTOMATIC)
    if waiting := keys & union(run.owed for run in by_triggers if run.status is not Status.RUNNING):
        runs.drop_keys(world, state, waiting, "its partitions are frozen", now)
    if asked := keys & (state.pending.keys | state.keys(Fact.FIRED)):
        answer_requests(world, state, asked, now)


def skip_unscheduled(world: World, state: PipelineState, keys: KeySet) -> None:
    if keys := keys - state.attempted - state.runs.live_keys - state.keys(Fact.SKIPPED):
        builds.erase(world, state, keys, skipped=True)
