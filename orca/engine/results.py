"""Records what a step did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from orca.engine import snapshots
from orca.partitions import EMPTY, KeySet
from orca.policy.steps import Task, carried_over, passed
from orca.project import Pipeline, Step
from orca.state import Commit, Fact, PipelineState, Run, StepRecord, Trigger, World
from orca.state.records import MADE_UP_ID


@dataclass(frozen=True, slots=True)
class StepReport:
    """What a step said of a dataset it writes. None leaves it to orca: its own ID, the step's keys."""

    dataset: str
    snapshot: str | None = None
    partitions: str | None = None
    changed: bool = True


@dataclass(frozen=True, slots=True)
class Result:
    task: Task
    started: float
    ended: float
    error: str = ""
    stopped: bool = False  # orca ended it, so it neither succeeded nor failed
    reports: Sequence[StepReport] = ()
    real_times: tuple[float, float] | None = None  # `started` and `ended`, whatever --now says


def record_begun(world: World, pipeline: Pipeline, run: Run, task: Task) -> None:
    """Notes that a key's first step is starting, and so will read every input committed so far."""
    if run.overtaken and (fresh := (task.keys & run.overtaken) - carried_over(pipeline, run)):
        run.overtaken -= fresh
        world.save_run(run)


def record_result(world: World, pipeline: Pipeline, run: Run, result: Result, now: float) -> None:
    """`pipeline` is the definition that the attempt runs, which a registration may since have replaced."""
    step, keys = result.task
    before = run.progress.get(step.name, EMPTY)
    if keys <= before or keys & run.failed_keys:
        return  # a transaction committed it, though its caller never heard so
    world.journal.steps.append(
        StepRecord(
            run.id,
            run.attempts,
            step.name,
            keys.first,
            step.gathers,
            result.started,
            result.ended,
            result.error,
        )
    )
    world.save_run(run)
    if result.stopped:
        return
    run.deaths, run.advanced = 0, now
    if result.error:
        run.failed_keys |= keys
        where = "" if step.gathers else world.describe(run.kind, keys)
        run.error = run.error or f"{step.name}{where and ' for '}{where}: {result.error}"
        return
    state = world.states[run.pipeline]
    run.progress[step.name] = before | keys
    world.save_run(run)  # again, since it is now to be filed among the runs that have begun
    _commit(world, state, run, result, now)
    if step in pipeline.deciding_steps and (finished := keys & passed(run, pipeline.deciding_steps)):
        make_done(world, state, run, finished, now)
        for failed in state.runs.failed_over(finished - run.outdated):
            if failed.version == run.version:
                credit(failed, pipeline.deciding_steps, finished - run.outdated)
                world.save_run(failed)


def credit(run: Run, steps: Sequence[Step], keys: KeySet) -> None:
    """Another run has done `steps` for `keys`, so resuming `run` needn't repeat them."""
    run.recorded |= keys & run.keys
    for step in steps:
        run.progress[step.name] = run.progress.get(step.name, EMPTY) | (keys & run.keys)


def _commit(world: World, state: PipelineState, run: Run, result: Result, now: float) -> None:
    step, keys = result.task
    for dataset in step.writes:
        said = [report for report in result.reports if report.dataset == dataset]
        reports = [report for report in said if report.changed]
        # "No change" is believed only if no earlier attempt can have changed the data unannounced.
        if not reports and (not said or keys & state.keys(Fact.UNFINISHED)):
            reports = [StepReport(dataset)]
        elif reports and all(r.partitions for r in reports) and _has_unseen(world, state, dataset, keys):
            reports.append(StepReport(dataset))
        for report in reports:
            commit_id = snapshots.new_commit_id(world)
            snapshot = report.snapshot or f"{MADE_UP_ID}{commit_id}"
            commit = Commit(
                commit_id,
                dataset,
                snapshot,
                now,
                report.partitions,
                run.pipeline,
                run.id,
                step.name,
                run.kind,
                keys,
            )
            if (declared := world.project.datasets.get(dataset)) and declared.source:
                commit.written = result.real_times
            snapshots.record(world, commit, now)


def _has_unseen(world: World, state: PipelineState, dataset: str, keys: KeySet) -> bool:
    """Whether a failed run's commit of `keys` waits to be replaced, which one of other keys doesn't do."""
    return any(
        commit.dataset == dataset and commit.named is None and commit.source & keys
        for failed in state.runs.failed_over(keys)
        for commit in world.unseen.get(failed.id, {}).values()
    )


def make_done(world: World, state: PipelineState, run: Run, keys: KeySet, now: float) -> None:
    pipeline = state.pipeline
    run.recorded |= keys
    if run.trigger in (Trigger.FILL, Trigger.BACKFILL):
        snapshots.restart_waits(world, state, keys, now)
    world.forget(state, Fact.DONE, keys, but=run.version)
    if pipeline.fills_all and run.started is not None:
        # A run begun before its partition ended saw only part of it, so the fill must take it again.
        keys = keys.within(None, pipeline.grid.last_ended(run.started) + 1)
    world.note(state, Fact.DONE, keys, run.version)
    for fact in (Fact.TRIED, Fact.SKIPPED, Fact.STALE):
        world.forget(state, fact, keys)
    world.note(state, Fact.STALE, keys & run.overtaken)
