"""Which waiting run of a pipeline starts next, and what holds each of the others."""

from __future__ import annotations

from collections.abc import Sequence

from orca.partitions import Kind, time_text
from orca.policy.budget import affordable
from orca.policy.fills import pause_hold, window_hold
from orca.policy.reason import Reason, count
from orca.project import Pipeline
from orca.state import Owner, PipelineState, Run, Status, Trigger, World
from orca.state.records import RANK

MAX_RETRY_DELAY = 86400
MAX_DEATHS = 5


def unsupported(pipeline: Pipeline) -> Reason | None:
    """What the pipeline asks for that this version accepts in orca.toml but can't run."""
    needs = {
        f'placement = "{pipeline.placement}"': not pipeline.is_local,
        "keyed partitions": pipeline.partitions is Kind.KEYED,
        "a `call` step": any(step.call for step in pipeline.steps),
        "wait_for_inputs": pipeline.wait_for_inputs,
        "sequential": pipeline.sequential,
    }
    if missing := [what for what, needed in needs.items() if needed]:
        return Reason("unsupported", f"this version of orca can't run a pipeline with {' or '.join(missing)}")
    return None


def retry_delay(pipeline: Pipeline, failures: int) -> int:
    doubled = pipeline.retry_delay << min(failures - 1, 20)
    return min(doubled, max(MAX_RETRY_DELAY, pipeline.retry_delay))


def pipeline_hold(state: PipelineState) -> Reason | None:
    return pause_hold(state) or unsupported(state.pipeline)


def max_runs_hold(state: PipelineState) -> Reason | None:
    going = sum(not run.is_fill for run in state.runs.running.values())
    if going < state.pipeline.max_runs:
        return None
    return Reason("max_runs", f"{count(going, 'run')} going, and max_runs is {state.pipeline.max_runs}")


def limit_hold(world: World, state: PipelineState, run: Run, now: float) -> Reason | None:
    """The limit that keeps `run` from starting an attempt, its retry delay aside."""
    if not run.is_fill:
        return max_runs_hold(state)
    if run.rank != RANK[Trigger.FILL]:
        return None  # it stands in for a fire, which obeys no window or budget
    going = [other for other in state.runs.fills.values() if other.status is Status.RUNNING]
    within_budget = affordable(world.project, state, going, now)
    return window_hold(state.pipeline, now) or (within_budget if isinstance(within_budget, Reason) else None)


def delay_hold(run: Run, now: float) -> Reason | None:
    if run.retry_at is None or run.retry_at <= now:
        return None
    return Reason("retry", f"retries at {time_text(run.retry_at)}", run.retry_at)


def hold(world: World, state: PipelineState, run: Run, now: float) -> Reason | None:
    """Why a queued or retrying run can't start, however much room its host has."""
    return pipeline_hold(state) or delay_hold(run, now) or limit_hold(world, state, run, now)


def next_run(world: World, state: PipelineState, now: float) -> tuple[Run | None, float | None]:
    """The run to start next, if any, and when the clock may free another."""
    if pipeline_hold(state):
        return None, None
    candidates = [run for run in state.runs.fills.values() if run.status is not Status.RUNNING]
    if not max_runs_hold(state):
        candidates += (run for run in state.runs.retrying.values() if not run.is_fill)
        if first := next((run for run in state.runs.queued() if not run.is_fill), None):
            candidates.append(first)
    free, times = [], []
    for run in candidates:
        reason = delay_hold(run, now) or limit_hold(world, state, run, now)
        if reason is None:
            free.append(run)
        elif reason.until is not None:
            times.append(reason.until)
    return min(free, key=lambda run: (run.rank, run.id), default=None), min(times, default=None)


def host_room(world: World, owner: Owner) -> int:
    """How many more runs may start on the host of `owner`."""
    neighbours = {other.id for other in world.owners.values() if other.host == owner.host}
    return world.project.runtime.max_runs - sum(run.owner in neighbours for run in world.running.values())


def waiting_reason(world: World, run: Run, alive: Sequence[Owner], now: float) -> Reason | None:
    """Why a run isn't running; None if it is, or has ended."""
    if run.status not in (Status.QUEUED, Status.RETRYING):
        return None
    if reason := hold(world, world.states[run.pipeline], run, now):
        return reason
    if not alive:
        return Reason("no_runtime", "no runtime is alive to take it: start `orca run`")
    if all(host_room(world, owner) <= 0 for owner in alive):
        return Reason("host", f"the host is full: [runtime] max_runs is {world.project.runtime.max_runs}")
    return Reason("next_tick", "starts at the next tick")


def awaits_retry(world: World, now: float) -> bool:
    """Whether any run is held by nothing but its retry delay."""
    return any(
        not limit_hold(world, state, run, max(now, run.retry_at or now))
        for state in world.states.values()
        if state.runs.retrying and not pipeline_hold(state)
        for run in state.runs.retrying.values()
    )
