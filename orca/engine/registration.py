"""Makes a compiled project the registered one."""

from __future__ import annotations

from orca.engine import runs
from orca.engine.fires import fire_due
from orca.engine.snapshots import add_pending
from orca.partitions import KeySet, convert
from orca.policy.fires import fire_after
from orca.policy.ranges import existing
from orca.policy.steps import passed
from orca.project import Dataset, Pipeline, Project
from orca.state import Fact, PipelineState, Status, World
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
    renamed = renames(world, project)
    for old, new in renamed.items():
        world.rename(old, new)
    for name in world.project.pipelines.keys() - project.pipelines.keys() - renamed.keys():
        _retire(world, world.states[name], now)
    for name, pipeline in project.pipelines.items():
        state = world.states.get(name)
        if state is None:
            state = world.states[name] = PipelineState(pipeline, world.ledger, now)
            state.pause = "by `orca register --paused`" if paused else None
            _schedule_from(world, state, now)
        elif state.retired or state.pipeline != pipeline:
            _redefine(world, state, pipeline, now)
    for name in list(world.sources):
        before, after = (each.datasets.get(name, Dataset(name)) for each in (world.project, project))
        if before.source != after.source:
            world.save_source(SourceState(name))
    world.set_project(project)
    world.journal.registered = True


def _schedule_from(world: World, state: PipelineState, now: float) -> None:
    state.next_fire = fire_after(state.pipeline, max(now, state.last_fire or now))
    world.save_state(state)


def _retire(world: World, state: PipelineState, now: float) -> None:
    _leave_rebuilds(world, state, now)
    for run in list(state.runs.by_id.values()):
        if run.status in (Status.QUEUED, Status.RETRYING):
            runs.withdraw(world, run, "its pipeline was retired", now)
    state.retired, state.next_fire = True, None
    world.save_state(state)


def _leave_rebuilds(world: World, state: PipelineState, now: float) -> None:
    for rebuild in list(world.rebuilds.values()):
        if (entry := rebuild.plan.get(state.name)) and entry.status is not Status.SUCCEEDED:
            add_pending(world, state, entry.held, now)
            del rebuild.plan[state.name]
            runs.update_rebuild(world, rebuild, now)


def _redefine(world: World, state: PipelineState, new: Pipeline, now: float) -> None:
    old = state.pipeline
    rescheduled = state.retired or (old.schedule, old.timezone) != (new.schedule, new.timezone)
    if rescheduled:
        # Fires that the old schedule missed are still owed; the new one counts from now.
        while state.next_fire is not None and state.next_fire <= now:
            fire_due(world, state, now)
    if old.partitions is not new.partitions:
        _leave_rebuilds(world, state, now)
        for run in list(state.runs.by_id.values()):
            if run.status is Status.RUNNING:
                run.owed = run.keys - passed(run, old.steps)  # sensors are owed what it has finished so far
                world.note(state, Fact.UNFINISHED, run.owed)
            if run.is_live:
                runs.withdraw(world, run, f"its pipeline's partitions became {new.partitions}", now)
            else:
                runs.cancel(world, run, now)
    elif not new.fills_all:
        for run in list(state.runs.fills.values()):
            if not run.attempts and not run.fired:
                runs.withdraw(world, run, "fills were turned off", now)

    def carried(keys: KeySet) -> KeySet:
        return existing(new, convert(keys, old.grid, new.grid), now)

    pending, refire = state.pending.keys, state.keys(Fact.REFIRE)
    world.forget(state, Fact.REFIRE, refire)
    state.pipeline, state.retired = new, False
    world.note(state, Fact.REFIRE, carried(refire))
    world.save_pending(state, dict.fromkeys(pending - carried(pending)))
    add_pending(world, state, carried(pending), now)
    world.save_state(state)
    if rescheduled:
        _schedule_from(world, state, now)
