"""Records what a step did."""

from __future__ import annotations

from dataclasses import replace

from orca.engine import snapshots
from orca.engine.code import note_code, note_made, take_as_present
from orca.engine.reruns import await_reruns
from orca.engine.showing import note_unseen_read
from orca.engine.spend import charge_partitions
from orca.partitions import ALL_KEYS, EMPTY, KeySet, union
from orca.policy.budget import is_paid
from orca.policy.code import by_other_code, old_code
from orca.policy.ranges import ended
from orca.policy.readiness import early_keys, without_step
from orca.policy.step_results import Part, Result, StepReport
from orca.policy.steps import Task, carried_over, passed, share_of_run
from orca.policy.views import last_made, only_adds
from orca.project import Makes, Pipeline
from orca.state import (
    Fact,
    Failure,
    Fault,
    Outcome,
    PipelineState,
    Run,
    StepRecord,
    World,
    builds,
)
from orca.state.records import Measure

_MIXED = "mixed"  # in place of a fingerprint, for a history that more than one code has added to


def record_begun(world: World, pipeline: Pipeline, run: Run, task: Task, now: float) -> float:
    """Call this in the transaction before a step's process starts. Returns what that was charged."""
    state, fresh = world.states[run.pipeline], task.keys - carried_over(pipeline, run)
    if usd := (state.pipeline.usd_per_partition or 0) * len(fresh - run.going):
        charge_partitions(world, run, usd, now)
    run.going |= task.keys
    world.save_run(run)
    if fresh:
        builds.begin(world, state, fresh, run, early_keys(world, state, fresh, now), now)
        note_unseen_read(world, state, fresh)
        fired = fresh & state.keys(Fact.FIRED) if run.params else EMPTY
        answer_requests(world, state, fresh, now)
        if fired:  # a fire asks for a run with the defaults
            world.note(state, Fact.FIRED, fired)
    if not task.step.check:
        builds.outdate_rejection(world, state, task.keys)
    return usd


def answer_requests(world: World, state: PipelineState, keys: KeySet, now: float) -> None:
    """One attempt answers every cause that came before it began, whatever triggered it."""
    await_reruns(world, state, keys, now)
    world.forget(state, Fact.FIRED, keys)
    if pending := keys & state.pending.keys:
        world.save_pending(state, dict.fromkeys(pending))
    for rebuild in list(world.rebuilds.values()):
        if (entry := rebuild.plan.get(state.name)) and entry.deferred & keys:
            entry.deferred -= keys
            world.save_rebuild(rebuild)


def record_result(world: World, pipeline: Pipeline, run: Run, result: Result, now: float) -> None:
    """`pipeline` is the definition that the attempt runs, which a registration may since have replaced."""
    step, keys = result.task
    state, before = world.states[run.pipeline], run.progress.get(step.name, EMPTY)
    if keys <= before or keys & run.failed_keys:
        return  # a transaction committed it, though its caller never heard so
    run.going -= keys
    if run.holds:
        world.save_holds(run, tuple(hold for hold in run.holds if hold.key != keys.first))
    if pipeline.uses and not is_paid(pipeline):  # a machine is paid for while it waits too
        run.worked += (result.ended - result.started) * share_of_run(pipeline, step, len(run.keys))
    failures: list[tuple[KeySet, Failure]] = []
    skipped, unwritten, own_failure = EMPTY, EMPTY, result.failure
    for part in result.parts or [Part(keys, result.metrics, result.skipped)]:
        if part.skipped and (own_failure or step.check):
            part = part._replace(skipped=False)
        skipped |= part.keys if part.skipped else EMPTY
        if failure := _record_part(world, run, result, part, own_failure, now):
            failures.append((part.keys, failure))
            unwritten |= part.keys if part.judgement else EMPTY
            if pipeline.sequential:  # the later keys follow one that is no good
                own_failure = Failure(Fault.STOPPED, "an earlier partition of its stretch didn't succeed")
    if good := keys - union(each for each, _ in failures):
        run.progress[step.name] = before | good
    _note_code(world, state, pipeline, run, result, has_failed=not good)
    if skipped:
        _skip(world, pipeline, run, replace(result, task=Task(step, skipped)), now)
    # What a rejected step wrote is a snapshot too, which sensors don't see yet.
    if result.failure is None and (written := keys - skipped - unwritten):
        if written != keys:
            result = replace(result, task=Task(step, written))
        if step.nodes or step.check:
            result = _with_what_changed(world, state, run, result)
        _commit(world, state, run, result, now)
    for each, is_empty in ((good - skipped, False), (skipped, True)):
        if each:
            record_successes(world, pipeline, run, each, now, is_empty)
    if step.judges_all and not failures:
        _release_rejected(world, pipeline, run, result)
    for each, (fault, error) in failures:
        if fault is Fault.REJECTED:
            builds.reject(world, state, each, run.version or pipeline.data_version)
        if fault is not Fault.STOPPED:
            run.failed_keys |= each
            where = "" if step.gathers else world.describe(run.kind, each)
            run.failure = run.failure or Failure(fault, f"{step.name}{where and ' for '}{where}: {error}")
    world.save_run(run)


def _record_part(
    world: World, run: Run, result: Result, part: Part, own_failure: Failure | None, now: float
) -> Failure | None:
    """Judges it, and keeps what it took and reported. Returns its failure, which may be a check's verdict."""
    state, step, keys = world.states[run.pipeline], result.task.step, part.keys
    checks, wrong, failure = part.judged(step, own_failure)
    fault, error = failure or (None, "")
    times, stretch = (result.started, result.ended), len(keys) if step.takes_ranges else 1
    world.journal.steps.append(
        StepRecord(run.id, run.attempts, step.name, keys.first, step.gathers, *times, fault, error, stretch)
    )
    if fault is not None:
        builds.note_unannounced(world, state, keys)
    if fault is not Fault.STOPPED:
        run.deaths, run.advanced = 0, now
        seconds = round((result.ended - result.started) / len(result.task.keys), 3)
        crashed = fault not in (None, Fault.REJECTED)
        builds.measure(world, state, keys, Measure(step.name, seconds, part.metrics, checks, wrong, crashed))
    return failure


def _with_what_changed(world: World, state: PipelineState, run: Run, result: Result) -> Result:
    """A view or a check changes no data. But other code between two partitioned datasets changes it all."""
    step, keys = result.task
    before, code = last_made(state, step), result.code or str(step.fingerprint)
    # A table that takes a view's place is noted too, or the view would seem to stand if it came back.
    if (step.passes_through or before) and not only_adds(state, step, run.params):
        note_made(world, state, keys, step, code)
        if step.passes_through and before and before.code != code:
            return replace(result, reports=[StepReport(each, partitions=ALL_KEYS) for each in step.writes])
    if step.check or step.is_view:
        return replace(result, reports=[StepReport(each, changed=False) for each in step.writes])
    return result


def _release_rejected(world: World, pipeline: Pipeline, run: Run, result: Result) -> None:
    """A check of the whole dataset has passed, so it would for the keys that it rejected in other runs."""
    state, step = world.states[run.pipeline], result.task.step
    if not (keys := (state.keys(Fact.REJECTED) & state.built) - state.runs.live_keys - result.task.keys):
        return
    gathering, finished = keys & state.keys(Fact.UNGATHERED), keys - state.keys(Fact.UNFINISHED)
    for part in result.parts[:1]:
        checks, text, _ = part.judged(step, None)
        builds.measure(world, state, gathering | finished, Measure(step.name, 0, part.metrics, checks, text))
    builds.accept(world, state, finished)
    builds.succeed(world, state, gathering, pipeline.data_version, builds.recipe(pipeline), Outcome.FINISHED)
    world.forget(state, Fact.TRIED, (gathering | finished) - old_code(state))
    settle_failed_runs(world, state, gathering | finished)


def _note_code(
    world: World, state: PipelineState, pipeline: Pipeline, run: Run, result: Result, has_failed: bool
) -> None:
    """A step that failed counts too: it may have left its mark on the data."""
    step, keys = result.task
    registered = state.pipeline.code.get(step.name)
    ran = result.code or step.fingerprint or registered
    if step.makes == Makes.HISTORY and has_failed:
        return  # its table is as it was
    if ran and only_adds(state, step, run.params):
        is_mixed = ran != registered or any(name == step.name for name, _ in by_other_code(state))
        note_code(world, state, keys, step.name, _MIXED if is_mixed else ran)
    elif ran:
        note_code(world, state, keys, step.name, ran)
    if state.pipeline.maintain and (result.registered_code or step.fingerprint) == registered != ran:
        # The files aren't those that were registered, so another run would come out the same.
        world.note(state, Fact.TRIED, ended(pipeline, keys, result.started))


def _skip(world: World, pipeline: Pipeline, run: Run, result: Result, now: float) -> None:
    """Passes over the later steps. It is a change only where there may have been data before."""
    state, (step, keys) = world.states[run.pipeline], result.task
    later = pipeline.steps[pipeline.steps.index(step) + 1 :]
    for each in later:
        run.progress[each.name] = run.progress.get(each.name, EMPTY) | keys
    take_as_present(world, state, keys, (each.name for each in later))
    unsure = state.keys(Fact.BROKEN) | state.keys(Fact.ERASED)
    if had_data := keys & ((state.ever_built - state.keys(Fact.EMPTY)) | unsure):
        writes = tuple(dict.fromkeys(dataset for each in (step, *later) for dataset in each.writes))
        task = Task(replace(step, writes=writes), had_data)
        _commit(world, state, run, replace(result, task=task, reports=()), now)


def _commit(world: World, state: PipelineState, run: Run, result: Result, now: float) -> None:
    step = result.task.step
    for dataset in step.writes:
        said = [report for report in result.reports if report.dataset == dataset]
        reports = [report for report in said if report.changed]
        keys = result.task.keys
        unknown = _unannounced(world, state, run, keys, dataset) if said else EMPTY
        if not reports:
            reports = [StepReport(dataset)] if unknown or not said else []
            keys = unknown if said else keys  # the step's other keys stay unchanged
        elif (
            unknown
            and run.kind.timed
            and not any(snapshots.names_all(r.partitions, state, unknown) for r in reports)
        ):
            reports.append(StepReport(dataset))
        for report in reports:
            commit = snapshots.new_commit(world, dataset, report.snapshot, report.partitions, now)
            commit.pipeline, commit.run, commit.step = run.pipeline, run.id, step.name
            commit.kind, commit.source = run.kind, keys
            if (declared := world.project.datasets.get(dataset)) and declared.source:
                commit.written = result.real_times
            snapshots.record(world, commit, now)
        if reports:
            snapshots.note_change_in_sequence(world, state, keys, _in_line(state, run, keys), now)


def _in_line(state: PipelineState, run: Run, keys: KeySet) -> KeySet:
    """The run's begun keys that go through each step after `keys`. One beyond a hole may have gone ahead."""
    if not state.pipeline.sequence_reach:
        return EMPTY
    return run.begun & state.pipeline.grid.reached_from(run.keys - state.keys(Fact.SKIPPED), keys)


def _unannounced(world: World, state: PipelineState, run: Run, keys: KeySet, dataset: str) -> KeySet:
    """Those of `keys` for which "no change" means nothing: it is their first success, or one broke off."""
    had_success = world.ledger.get(state.name, Fact.BUILT, run.version or "")
    return keys - (
        had_success - state.keys(Fact.BROKEN) - state.keys(Fact.EMPTY) - without_step(state, dataset)
    )


def record_successes(
    world: World, pipeline: Pipeline, run: Run, keys: KeySet, now: float, empty: bool = False
) -> None:
    """Records those of `keys` whose own steps have all succeeded, and releases those with no step left."""
    if not (built := keys & passed(run, pipeline.deciding_steps)):
        return
    state, finished = world.states[run.pipeline], built & passed(run, pipeline.steps)
    rechecked = (built & state.built) - state.keys(Fact.UNFINISHED)  # only their checks were run
    if rechecked & finished:
        builds.accept(world, state, rechecked & finished)
    newly_built = built - state.keys(Fact.UNGATHERED) - rechecked
    for dataset in pipeline.writes if newly_built - finished else ():
        # By the time that a gather step reports, the record will no longer show that this success is a first.
        builds.note_unannounced(
            world, state, _unannounced(world, state, run, newly_built - finished, dataset)
        )
    version, recipe = run.version or pipeline.data_version, builds.recipe(pipeline)
    for outcome, each in ((Outcome.BUILT, newly_built - finished), (Outcome.FINISHED, finished - rechecked)):
        if each:
            builds.succeed(world, state, each, version, recipe, outcome, empty)
    world.forget(state, Fact.TRIED, built - rechecked - old_code(state))
    world.forget(state, Fact.KEYLESS, built - state.keys(Fact.PARTIAL))
    if not pipeline.writes:  # so no snapshot says whether it changed
        snapshots.note_change_in_sequence(world, state, newly_built, _in_line(state, run, newly_built), now)
    if any(state.waits):
        world.save_waits(state, state.waits.without(finished))
    run.owed, run.finished = run.owed - finished, run.finished + len(finished)
    # A recheck doesn't stand in for a rerun that failed before it began.
    not_rerun = rechecked and rechecked & union(r.owed - r.begun for r in state.runs.failed_over(rechecked))
    settle_failed_runs(world, state, finished - not_rerun)


def settle_failed_runs(world: World, state: PipelineState, keys: KeySet) -> None:
    """Failed runs no longer owe `keys`, which another run or a person has settled."""
    for failed in state.runs.failed_over(keys):
        failed.owed, failed.failed_keys = failed.owed - keys, failed.failed_keys - keys
        world.save_run(failed)
