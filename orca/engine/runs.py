"""A run's life: queued, started, ended, cancelled."""

from __future__ import annotations

from collections.abc import Mapping

from orca.advice import Command, said
from orca.engine import alerts, watchdog
from orca.engine.code import forget_old_progress
from orca.engine.reruns import await_reruns
from orca.engine.results import record_successes, settle_failed_runs
from orca.engine.showing import add_pending, show_finished
from orca.errors import UsageError
from orca.partitions import EMPTY, KeySet, union
from orca.policy.budget import HISTORY
from orca.policy.code import by_other_code, is_edited
from orca.policy.owed import Cause, out_of_date, unclaimed
from orca.policy.ranges import in_bounds
from orca.policy.rebuilds import rebuild_status, reservations
from orca.policy.retries import MAX_DEATHS, retry_time
from orca.policy.steps import passed
from orca.project import Pipeline
from orca.state import (
    AttemptTiming,
    Fact,
    Failure,
    Fault,
    PipelineState,
    Rebuild,
    Run,
    Status,
    Trigger,
    World,
    builds,
)
from orca.state.records import RANK


def queue(
    world: World,
    state: PipelineState,
    keys: KeySet,
    trigger: Trigger,
    now: float,
    rebuild: int | None = None,
    throttled: bool = False,
    params: Mapping[str, str] | None = None,
) -> Run:
    """The one way to queue a run. The store's claims refuse it if another live run has one of `keys`."""
    world.last_ids.run += 1
    kind, place = state.pipeline.partitions, world.next_place()
    run = Run(
        world.last_ids.run,
        state.name,
        kind,
        keys,
        trigger,
        RANK[Trigger.FILL if throttled else trigger],
        now,
        rebuild,
        place,
        owed=keys,
        params=params or {},
    )
    set_status(world, run, Status.QUEUED, now)
    return run


def refuse_taken(world: World, state: PipelineState, keys: KeySet) -> None:
    if (live := keys & state.runs.live_keys) and (holder := state.runs.holder(live.first)):
        raise UsageError(
            said(
                f"{world.subject(state.name, live & holder.owed)} is in run {holder.id} "
                f"({holder.trigger}, {holder.status}): wait for it, or ",
                Command("cancel", holder.id),
            )
        )
    for rebuild, reserved in reservations(world, state.name).items():
        if keys & reserved:
            raise UsageError(
                said(
                    f"{world.subject(state.name, keys & reserved)} is next in rebuild {rebuild}: "
                    "wait for it, or ",
                    Command("cancel", rebuild, "", "--rebuild"),
                )
            )


def set_status(world: World, run: Run, status: Status, now: float) -> None:
    if status is not Status.RUNNING:
        world.save_holds(run, ())
    run.status, run.aside = status, run.aside and status is Status.QUEUED
    if run.is_live:
        run.ended = None
    elif run.ended is None:  # a failed run that is cancelled ended when it failed
        run.ended = now
    if status is not Status.RUNNING:
        run.owner, run.cancelling, run.going = None, False, EMPTY
    if status is not Status.RETRYING:
        run.retry_at = None
    world.save_run(run)
    rebuild = world.rebuilds.get(run.rebuild) if run.rebuild else None
    if rebuild and (entry := rebuild.plan.get(run.pipeline)):
        has_more = entry.later and status is Status.SUCCEEDED
        entry.run, entry.status = (None, None) if has_more else (run.id, status)
        update_rebuild(world, rebuild, now)


def update_rebuild(world: World, rebuild: Rebuild, now: float) -> None:
    if (status := rebuild_status(rebuild)) is not rebuild.status:
        rebuild.status, rebuild.ended = status, None if status is Status.RUNNING else now
    world.save_rebuild(rebuild)


def start_attempt(world: World, run: Run, owner: str, now: float) -> None:
    """Or its next part, if the run had stepped aside."""
    state = world.states[run.pipeline]
    if run.version != (version := state.pipeline.data_version):
        if run.version is not None:  # it starts over, so what it finished under the old version is owed again
            missing = out_of_date(world, state, in_bounds(state.pipeline, run.keys), Cause.MISSING, now)
            run.owed |= unclaimed(world, state, missing)
        run.version, run.started, run.progress = version, None, {}
    if run.started is None:
        run.started = now
    if run.aside:
        run.part += 1
    else:
        run.attempts, run.part, run.finished, run.worked = run.attempts + 1, 1, 0, 0
        run.failed_keys, run.failure = EMPTY, None
    run.owner, run.attempt_started, run.advanced = owner, now, now
    set_status(world, run, Status.RUNNING, now)


def step_aside(world: World, run: Run, now: float) -> None:
    """Queues a run that waits for a limit, so that it takes no room. Its attempt and its failures stand."""
    leave_attempt(world, world.states[run.pipeline], run, now)
    run.aside = True
    set_status(world, run, Status.QUEUED, now)


def interrupt_aside(world: World, state: PipelineState) -> None:
    """The runs that stepped aside can't go on with the definition that they began with."""
    for run in [run for run in state.runs.begun.values() if run.aside]:
        run.aside, run.failed_keys, run.failure = False, EMPTY, None
        world.save_run(run)


def end_attempt(world: World, pipeline: Pipeline, run: Run, now: float) -> None:
    """Settles a run that has no process left. `pipeline` is the definition that the attempt ran."""
    state = world.states[run.pipeline]
    # Removing the step that a key had failed finishes it with no result to record.
    if run.owed:
        record_successes(world, pipeline, run, run.owed, now)
    leave_attempt(world, state, run, now)
    run.owed = run.owed and in_bounds(state.pipeline, run.owed)  # `start` or `end` may have moved meanwhile
    run.failed_keys &= run.owed
    _note_attempt(world, state, run, now)
    if not run.owed:
        close(world, run, Status.SUCCEEDED, now)
    elif run.cancelling:
        close(world, run, Status.CANCELLED, now)
    elif state.retired:
        withdraw(world, run, "its pipeline was retired", now)
    elif not run.failed_keys:  # the rest wait for inputs, or it was interrupted
        run.failure = None
        set_status(world, run, Status.QUEUED, now)
    elif (at := retry_time(state.pipeline, run, now)) is not None:
        if run.is_fill and not run.failures:
            state.strikes.first_failures, state.strikes.last_failed_at = state.strikes.first_failures + 1, now
        run.failures, run.retry_at = run.failures + 1, at
        run.failing_since = now if run.failing_since is None else run.failing_since
        set_status(world, run, Status.RETRYING, now)
    else:
        close(world, run, Status.FAILED, now)
        if not (run.failure and run.failure.fault is Fault.MACHINE_FAILED):
            _try_changes(world, state, run)
    if is_edited(pipeline, state.pipeline):
        has_failed = run.status is Status.FAILED
        note_new_code(world, state, _left_with_old_code(state, pipeline, run) if has_failed else EMPTY)


def _try_changes(world: World, state: PipelineState, run: Run) -> None:
    """A change since a key of a failed run began has yet to have its try.

    This isn't for a run that could begin no step: nor might the next, and the tries would never end.
    """
    if state.pipeline.refreshes:
        world.forget(state, Fact.TRIED, run.owed & state.changed_since_attempt)


def _left_with_old_code(state: PipelineState, ran: Pipeline, run: Run) -> KeySet:
    """The keys of a failed run for which an edit to `ran`, its attempt's definition, has had no try.

    One that stopped short of the edited step would have done so under the new definition too. If it began
    before the edit, it is EDITED, and `close` gives it its try.
    """
    found, names = EMPTY, [step.name for step in ran.steps]
    for step, keys in by_other_code(state):
        if ran.code.get(step) == state.pipeline.code[step]:
            continue
        if step in names:
            earlier = ran.steps[: names.index(step)]
            failed_from_there = run.failed_keys & passed(run, earlier) if earlier else run.failed_keys
            keys -= (run.begun | run.failed_keys) - run.progress.get(step, EMPTY) - failed_from_there
        found |= keys
    return found & run.owed


def note_new_code(world: World, state: PipelineState, keys: KeySet) -> None:
    """New code is a new cause for `keys`, and what waiting runs did with the old code doesn't stand."""
    if state.pipeline.maintain:
        world.forget(state, Fact.TRIED, keys)
    for run in list(state.runs.begun.values()):
        if run.status is not Status.RUNNING:
            forget_old_progress(world, state, run)


def leave_attempt(world: World, state: PipelineState, run: Run, now: float) -> None:
    """What it finished goes to sensors. A step whose end nobody saw may have written anything."""
    builds.note_unannounced(world, state, run.going)
    show_finished(world, state, now, ending=run.id)


def _note_attempt(world: World, state: PipelineState, run: Run, now: float) -> None:
    timings = state.fill_timings if run.obeys_fill_limits else state.other_timings
    began = now - run.worked if run.worked else min(run.attempt_started or now, now)
    # It began and ended in the second in which the last one ended, so it tells little that is new.
    is_in_a_burst = bool(timings) and now // 1 <= min(began, timings[-1].ended) and began < now
    is_routine = is_in_a_burst and not run.owed and not state.strikes.first_failures
    timings.append(AttemptTiming(began, now, run.finished))
    del timings[:-HISTORY]
    if run.finished:
        state.strikes.first_failures = 0
    # A warm machine is older than the attempt, and was no launch.
    if (
        run.owed
        and (machine := world.machines.get(run.owner or ""))
        and machine.created == run.attempt_started
    ):
        watchdog.note_wasted(state, machine)
    (world.save_timings if is_routine else world.save_state)(state)


def interrupt(world: World, pipeline: Pipeline, run: Run, now: float) -> None:
    """Ends an attempt early through no fault of the run's. Keys that failed get another go with the rest."""
    run.failed_keys, run.failure = EMPTY, None
    end_attempt(world, pipeline, run, now)


def lose_attempt(
    world: World, run: Run, now: float, why: str | None = None, what: str = "its runtime died"
) -> None:
    """Settles a run whose owner died."""
    run.deaths += 1
    has_begun = bool(run.going or run.begun)
    interrupt(world, world.states[run.pipeline].pipeline, run, now)
    if run.is_live and run.deaths >= MAX_DEATHS:
        text = f"{what} {run.deaths} times in a row before a step ended"
        run.failure = Failure(Fault.RUNTIME_DIED, f"{text}: {why}" if why else text)
        close(world, run, Status.FAILED, now)
        if has_begun:
            _try_changes(world, world.states[run.pipeline], run)


def close(world: World, run: Run, status: Status, now: float) -> None:
    state = world.states[run.pipeline]
    if status is Status.SUCCEEDED:
        run.failure, run.progress = None, {}
    elif run.is_fill:
        world.note(state, Fact.TRIED, run.owed, run.version)
        await_reruns(world, state, run.owed, now)
    if edited := run.keys & state.keys(Fact.EDITED):
        world.forget(state, Fact.EDITED, edited)
        if status is Status.FAILED:  # the edit has had no try for keys that never reached its step
            untried = edited & union(keys for _, keys in by_other_code(state))
            world.forget(state, Fact.TRIED, run.owed & untried)
    if status is Status.FAILED or (status is Status.SUCCEEDED and state.strikes.failures):
        state.strikes.failures = state.strikes.failures + 1 if status is Status.FAILED else 0
        world.save_state(state)
    set_status(world, run, status, now)
    show_finished(world, state, now)  # an upgraded store's run may still have some, from an earlier attempt
    alerts.note_complete(world, state, now)


def cancel(world: World, run: Run, now: float) -> None:
    """It makes nothing good: what the run left unfinished stays so."""
    if run.status is Status.RUNNING:
        # It keeps its keys until its owner has stopped its processes.
        run.cancelling = True
        world.save_run(run)
    elif run.status is Status.FAILED:
        set_status(world, run, Status.CANCELLED, now)
    elif run.is_live:
        close(world, run, Status.CANCELLED, now)
    else:
        raise UsageError(f"run {run.id} has already ended ({run.status}): there is nothing to cancel")


def withdraw(world: World, run: Run, why: str, now: float) -> None:
    """Takes a run back as if it had never been queued: whatever asked for it asks again."""
    state = world.states[run.pipeline]
    if run.trigger is Trigger.SENSOR:
        add_pending(world, state, run.owed, now)
    elif run.trigger is Trigger.SCHEDULE:
        world.note(state, Fact.FIRED, run.owed)
    run.failure = Failure(Fault.WITHDRAWN, f"withdrawn: {why}")
    set_status(world, run, Status.CANCELLED, now)


def drop_keys(world: World, state: PipelineState, keys: KeySet, why: str, now: float) -> None:
    """Takes `keys`, which have no step going, out of every run that still owes them."""
    settle_failed_runs(world, state, keys)
    for run in state.runs.holders(keys):
        builds.note_unannounced(world, state, run.owed & keys)
        had_failures = bool(run.failed_keys)
        run.owed, run.failed_keys = run.owed - keys, run.failed_keys - keys
        if run.status is Status.RUNNING or (run.owed and (run.failed_keys or not had_failures)):
            world.save_run(run)
        elif run.owed:  # what it was waiting to retry is gone
            run.failure = None
            set_status(world, run, Status.QUEUED, now)
        elif run.rebuild is not None:
            close(world, run, Status.SUCCEEDED, now)
        else:
            withdraw(world, run, why, now)
