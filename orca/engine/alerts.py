"""Records what a person should be told, in the transaction in which it happens. A runtime sends it."""

from __future__ import annotations

from orca.partitions import duration_text, minute_text
from orca.policy.fills import given_up, untaken
from orca.policy.ranges import coverage_range, late, next_late
from orca.policy.reason import count
from orca.state import AlertKind, Fact, PipelineState, Run, Status, World


def run_closed(world: World, state: PipelineState, run: Run, now: float) -> None:
    if run.status is Status.FAILED:
        subject = world.subject(state.name, run.owed)
        text = f"{subject}: run {run.id} failed ({run.error}): `orca logs {run.id}`"
        world.alert(AlertKind.FAILED, f"{run.id} {run.attempts}", text, now)
    if world.alerts_of(AlertKind.COMPLETE) and state.pipeline.fills_all and state.fill_laps:
        _note_complete(world, state, now)


def _note_complete(world: World, state: PipelineState, now: float) -> None:
    """Once for a version and a start: a fill that keeps up is complete again after every partition."""
    pipeline, wanted = state.pipeline, coverage_range(state, now)
    if not wanted or untaken(state, wanted) or wanted & state.runs.live_keys:
        return
    text = f"the fill of {state.name} is complete: {len(wanted & state.done):,} of {len(wanted):,} are done"
    if failed := given_up(state, wanted):
        text += f", and {count(len(failed), 'partition')} failed"
    world.alert(AlertKind.COMPLETE, f"{state.name} {pipeline.start} {pipeline.data_version}", text, now)


def note_late(world: World, state: PipelineState, now: float) -> float | None:
    """Returns when the next partition may be late."""
    pipeline = state.pipeline
    if pipeline.deadline is None or not world.alerts_of(AlertKind.LATE):
        return None
    if keys := late(state, now) - state.keys(Fact.TOLD_LATE):
        world.note(state, Fact.TOLD_LATE, keys)
        ranges, deadline = world.describe(pipeline.partitions, keys), duration_text(pipeline.deadline)
        text = f"{state.name} {ranges} is past its deadline of {deadline}: `orca why {state.name}`"
        world.alert(AlertKind.LATE, f"{state.name} {ranges}", text, now)
    return next_late(state, now)


def note_sense_errors(world: World, now: float) -> None:
    if settings := world.project.alerts:
        for name, source in world.sources.items():
            if source.error_since is not None and now - source.error_since >= settings.sense_error_after:
                text = f"can't poll {name} since {minute_text(source.error_since)}: {source.error}"
                world.alert(AlertKind.SENSE_ERROR, f"{name} {source.error_since}", text, now)
