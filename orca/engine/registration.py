"""Makes a compiled project the registered one."""

from __future__ import annotations

from orca.engine import runs
from orca.engine.code import follow_renamed_steps, outdate_unfinished, take_as_present
from orca.engine.fires import fire_due
from orca.engine.marks import skip_unscheduled
from orca.engine.rebuilds import hand_back
from orca.engine.reruns import await_reruns
from orca.engine.showing import add_pending
from orca.engine.snapshots import note_new_members
from orca.partitions import KeySet, convert
from orca.policy.ageing import rerun_scope
from orca.policy.code import is_edited
from orca.policy.fires import fire_after, schedule_start, without_fire
from orca.policy.members import members_not_in
from orca.policy.ranges import existing, in_bounds
from orca.project import Dataset, Pipeline, Project
from orca.state import Fact, Pause, PipelineState, Status, World, builds
from orca.state.sources import SourceState


def renames(world: World, project: Project) -> dict[str, str]:
    """New names by old. A name that has a ledger of its own takes over no other."""
    return {
        pipeline.renamed_from: name
        for name, pipeline in project.pipelines.items()
        if pipeline.renamed_from in world.states and name not in world.states
    }


def register(world: World, project: Project, now: float, paused: bool = False) -> None:
    if project == world.project:
        return
    renamed, previous = renames(world, project), world.project
    lost = members_not_in(world, project, renamed)
    for old, new in renamed.items():
        world.rename(old, new)
    for name in sorted(world.project.pipelines.keys() - project.pipelines.keys()):
        _retire(world, world.states[name], now)
    for name, pipeline in project.pipelines.items():
        state = world.states.get(name)
        if state is None:
            state = world.states[name] = PipelineState(pipeline, world.ledger, now)
            state.pause = Pause.REGISTRATION if paused else None
            _schedule_from(world, state, now)
        elif state.retired or state.pipeline != pipeline:
            _redefine(world, state, pipeline, now)
    for name, source in list(world.sources.items()):
        before, after = (each.datasets.get(name, Dataset(name)).source for each in (world.project, project))
        if after is None and before is not None:
            world.save_source(SourceState(name, unattributed=source.unattributed))
        elif before and after and before != after:
            # What is known stays, but a cursor means nothing to another kind of source.
            source.cursor = source.cursor if before[0] == after[0] else None
            source.error, source.error_since = "", None
            world.save_source(source)
    world.set_project(project)
    gained = members_not_in(world, previous, {new: old for old, new in renamed.items()})
    for each in (*lost, *gained):
        state, cause = world.states[renamed.get(each.reader, each.reader)], f"what {each.pattern} matches"
        note_new_members(world, state, in_bounds(state.pipeline, each.keys), cause, now)
    world.journal.registered = True


def _schedule_from(world: World, state: PipelineState, now: float) -> None:
    pipeline = state.pipeline
    state.next_fire = fire_after(pipeline, max(now, state.last_fire or now))
    if state.scheduled_from is None or state.last_fire is None or pipeline.schedule is None:
        state.scheduled_from = schedule_start(pipeline, now)
    if pipeline.grid.timed:  # only a schedule skips partitions ahead of time
        builds.erase(
            world, state, state.keys(Fact.SKIPPED).within(pipeline.grid.at(now) + 1, None), skipped=False
        )
    _skip_days_without_pictures(world, state)
    world.save_state(state)


def _skip_days_without_pictures(world: World, state: PipelineState) -> None:
    pipeline = state.pipeline
    if pipeline.takes_pictures and not pipeline.sensor and state.next_fire is not None:
        first = pipeline.grid.at(state.registered) if pipeline.first is None else pipeline.first
        skip_unscheduled(world, state, without_fire(pipeline, first, state.next_fire))


def _retire(world: World, state: PipelineState, now: float) -> None:
    _leave_rebuilds(world, state, now)
    for run in list(state.runs.by_id.values()):
        if run.status in (Status.QUEUED, Status.RETRYING):
            runs.withdraw(world, run, "its pipeline was retired", now)
    state.retired, state.next_fire, state.scheduled_from = True, None, None
    world.save_state(state)


def _leave_rebuilds(world: World, state: PipelineState, now: float) -> None:
    for rebuild in list(world.rebuilds.values()):
        if (entry := rebuild.plan.get(state.name)) and entry.status is not Status.SUCCEEDED:
            hand_back(world, entry, now)
            del rebuild.plan[state.name]
            runs.update_rebuild(world, rebuild, now)


def _redefine(world: World, state: PipelineState, new: Pipeline, now: float) -> None:
    old = state.pipeline
    runs.interrupt_aside(world, state)
    rescheduled = state.retired or _timing(old) != _timing(new)
    if rescheduled:
        # Fires that the old schedule missed are still owed; the new one counts from now.
        while state.next_fire is not None and state.next_fire <= now:
            fire_due(world, state, now)
    if old.partitions is not new.partitions:
        _end_runs(world, state, f"its pipeline's partitions became {new.partitions}", now)
        state.scheduled_from = None
    elif not new.has_fill or (old.fills_all and not new.fills_all):
        for run in list(state.runs.fills.values()):
            if not run.attempts and not run.answers_fire:
                runs.withdraw(world, run, "fills were turned off", now)

    def carried(keys: KeySet) -> KeySet:
        # Keys keep their dates when only the zone changes.
        return (
            in_bounds(new, keys)
            if old.partitions is new.partitions
            else existing(new, convert(keys, old.grid, new.grid), now)
        )

    pending, fired = state.pending.keys, state.keys(Fact.FIRED)
    world.forget(state, Fact.FIRED, fired)
    was_retired, state.pipeline, state.retired = state.retired, new, False
    if new.dbt:
        _distrust_table(world, state, old, was_retired)
    world.note(state, Fact.FIRED, carried(fired))
    world.save_pending(state, dict.fromkeys(pending - carried(pending)))
    add_pending(world, state, carried(pending), now)
    _drop_out_of_bounds(world, state, now)
    _note_new_causes(world, state, old, now)
    world.save_state(state)
    if rescheduled:
        _schedule_from(world, state, now)
    else:
        _skip_days_without_pictures(world, state)


def _distrust_table(world: World, state: PipelineState, old: Pipeline, was_retired: bool) -> None:
    """A dbt model that goes back to what it was finds its earlier records, but not its earlier table."""
    new, keys = state.pipeline, state.attempted
    if old.partitions is not new.partitions:  # its other form has replaced the table
        builds.erase(world, state, keys, skipped=False)
        world.forget(state, Fact.TRIED, keys)
    elif was_retired and not (new.grid.timed or new.keeps_history):  # another model may have had its table
        builds.note_change(world, state, keys, "its time in retirement")
        world.forget(state, Fact.TRIED, keys)


def _note_new_causes(world: World, state: PipelineState, old: Pipeline, now: float) -> None:
    new = state.pipeline
    # Adding `code` or `rerun_after` changes no state: each counts from now.
    take_as_present(world, state, state.attempted, new.code.keys() - old.code.keys())
    follow_renamed_steps(world, state, old)
    for delay in set(old.rerun_after) - set(new.rerun_after):
        scope = rerun_scope(state, delay)
        world.ledger.remove(state.name, Fact.RERUN, scope, world.ledger.get(state.name, Fact.RERUN, scope))
    await_reruns(world, state, state.attempted, now, set(new.rerun_after) - set(old.rerun_after))
    if is_edited(old, new):
        runs.note_new_code(world, state, state.keys(Fact.TRIED))
        if new.maintain:
            outdate_unfinished(world, state, old)
            world.note(state, Fact.EDITED, state.runs.live_keys & state.keys(Fact.UNFINISHED))
    elif new.maintain and (not old.maintain or new.code_from != old.code_from):
        world.forget(state, Fact.TRIED, state.built - state.unsound)


def _timing(pipeline: Pipeline) -> tuple[object, ...]:
    """All that decides when it fires, and for which partitions."""
    pictures_from = pipeline.takes_pictures and (pipeline.start, pipeline.end)
    return pipeline.schedule, pipeline.timezone, pipeline.partitions, pipeline.fire, pictures_from


def _end_runs(world: World, state: PipelineState, why: str, now: float) -> None:
    """Its keys are about to be of another kind, so no run can go on."""
    _leave_rebuilds(world, state, now)
    for run in list(state.runs.by_id.values()):
        if run.status is Status.RUNNING:
            runs.leave_attempt(world, state, run, now)
        if run.is_live:
            runs.withdraw(world, run, why, now)
        else:
            runs.cancel(world, run, now)
    for commit in list(world.unseen.get(state.name, {}).values()):
        commit.seen, commit.note = True, f"no sensor saw it: {why}"
        world.save_commit(commit)


def _drop_out_of_bounds(world: World, state: PipelineState, now: float) -> None:
    """Takes what is no longer a partition out of every run. A step that is going may finish."""
    owed = (state.runs.live_keys | state.runs.failed_keys) - state.runs.going_keys
    if outside := owed - in_bounds(state.pipeline, owed):
        is_on_calendar = bool(state.pipeline.grid.on_calendar(outside))
        where = "before `start` or after `end`" if is_on_calendar else "left out by `days` or `holidays`"
        runs.drop_keys(world, state, outside, f"its partitions are now {where}", now)
    for rebuild in list(world.rebuilds.values()):
        entry = rebuild.plan.get(state.name)
        if entry and (outside := entry.unqueued - in_bounds(state.pipeline, entry.unqueued)):
            is_over = entry.run is None and outside == entry.unqueued
            entry.keys -= outside
            entry.deferred, entry.later = entry.deferred - outside, entry.later - outside
            if is_over:
                del rebuild.plan[state.name]
            runs.update_rebuild(world, rebuild, now)
