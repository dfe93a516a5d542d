"""Which waiting run of a pipeline starts next, and what holds each of the others."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from orca.partitions import minute_text
from orca.policy.budget import affordable
from orca.policy.fills import pause_hold, slots_taken, window_hold
from orca.policy.placement import could_take, not_set_up, room_hold
from orca.policy.readiness import first_ready_run, held_keys, readiness_hold
from orca.policy.reason import Reason, count
from orca.project import Pipeline
from orca.state import Owner, Phase, PipelineState, Run, Status, World

MAX_RETRY_DELAY = 86400
MAX_DEATHS = 5


def retry_delay(pipeline: Pipeline, failures: int) -> int:
    doubled = pipeline.retry_delay << min(failures - 1, 20)
    return min(doubled, max(MAX_RETRY_DELAY, pipeline.retry_delay))


def pipeline_hold(world: World, state: PipelineState) -> Reason | None:
    return pause_hold(state) or not_set_up(world.project, state.pipeline)


def max_runs_hold(state: PipelineState) -> Reason | None:
    going = sum(not run.is_fill for run in state.runs.running.values())
    if going < state.pipeline.max_runs:
        return None
    return Reason("max_runs", f"{count(going, 'run')} going, and max_runs is {state.pipeline.max_runs}")


def limit_hold(world: World, state: PipelineState, run: Run, now: float) -> Reason | None:
    """The limit that keeps `run` from starting an attempt, its retry delay aside."""
    if not run.is_fill:
        return max_runs_hold(state)
    going = [other for other in state.runs.running.values() if other.is_fill]
    if not run.fired:  # one that stands in for a fire obeys no window or budget
        if closed := window_hold(state.pipeline, now):
            return closed
        if isinstance(within_budget := affordable(world.project, state, going, now), Reason):
            return within_budget
    return slots_taken(state.pipeline, len(going)) if len(going) >= state.pipeline.fill_max_runs else None


def delay_hold(run: Run, now: float) -> Reason | None:
    if run.retry_at is None or run.retry_at <= now:
        return None
    return Reason("retry", f"retries at {minute_text(run.retry_at)}", run.retry_at)


def hold(world: World, state: PipelineState, run: Run, now: float) -> Reason | None:
    """Why a queued or retrying run can't start, however much room its host has."""
    if reason := pipeline_hold(world, state) or delay_hold(run, now):
        return reason
    if held := held_keys(world, state, run, now):
        return readiness_hold(world, state, held, now)
    return limit_hold(world, state, run, now)


def next_run(world: World, state: PipelineState, now: float) -> tuple[Run | None, float | None]:
    """The run to start next, if any, and when the clock may free another."""
    if pipeline_hold(world, state):
        return None, None
    due, later = state.runs.retries(now)
    # Limits treat alike all runs of one rank and class, so only the oldest of each needs asking.
    firsts: dict[tuple[int, bool], Run] = {}
    queued_fills = (run for run in state.runs.fills.values() if run.status is Status.QUEUED)
    ready = (run for run in chain(due, queued_fills) if not held_keys(world, state, run, now))
    for run in chain(ready, filter(None, [first_ready_run(world, state, now)])):
        if run.id <= firsts.setdefault(group := (run.rank, run.is_fill), run).id:
            firsts[group] = run
    times = [] if later is None else [later]
    for run in sorted(firsts.values(), key=lambda run: (run.rank, run.id)):
        if (reason := limit_hold(world, state, run, now)) is None:
            return run, min(times, default=None)
        if reason.until is not None:
            times.append(reason.until)
    return None, min(times, default=None)


def waiting_reason(world: World, run: Run, alive: Sequence[Owner], now: float) -> Reason | None:
    """Why a run isn't running; None if it is, or has ended."""
    if run.status not in (Status.QUEUED, Status.RETRYING):
        machine = world.machines.get(run.owner or "")
        if machine and machine.phase is Phase.STARTING:
            return Reason("machine", ": ".join(filter(None, ["its machine is starting", machine.trouble])))
        return None
    state = world.states[run.pipeline]
    if reason := hold(world, state, run, now) or room_hold(world, state.pipeline, alive):
        return reason
    if (first := next_run(world, state, now)[0]) and first.id != run.id:
        return Reason("behind", f"run {first.id} goes first")
    return Reason("next_tick", "starts at the next tick")


def awaits_retry(world: World, owner: Owner, now: float) -> bool:
    """Whether any run that `owner` would start is held by nothing but its retry delay."""
    return any(
        not hold(world, state, run, max(now, run.retry_at or now))
        for state in world.states.values()
        if state.runs.retrying and could_take(owner, state.pipeline)
        for run in state.runs.retrying.values()
    )
