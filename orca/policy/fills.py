"""Which partitions a fill takes next, or why it takes none."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

from orca.partitions import DAY, KeySet, minute_text
from orca.policy.budget import affordable
from orca.policy.ranges import coverage_range
from orca.policy.readiness import first_ready_run, held_keys, readiness_hold, ready_together
from orca.policy.reason import Reason, count
from orca.policy.rebuilds import reserved_keys
from orca.project import Pipeline
from orca.state import Fact, PipelineState, World


@dataclass(frozen=True, slots=True)
class FillDecision:
    idle: Reason | None = None
    slots: int = 0
    runs: tuple[KeySet, ...] = ()  # the keys of each run to queue, at most `slots`


def in_window(window: tuple[int, int], hour: int) -> bool:
    opens, closes = window
    return opens <= hour < closes if opens < closes else hour >= opens or hour < closes


def window_hold(pipeline: Pipeline, now: float) -> Reason | None:
    opens, closes = pipeline.fill_window
    if in_window(pipeline.fill_window, int(now % DAY // 3600)):
        return None
    until = now - now % DAY + opens * 3600
    if until <= now:
        until += DAY
    return Reason("window", f"outside fill_window {opens}..{closes} until {minute_text(until)}", until)


def pause_hold(state: PipelineState) -> Reason | None:
    if state.pause is None:
        return None
    return Reason("paused", f"paused {state.pause}: `orca unpause {state.name}`")


def slots_taken(pipeline: Pipeline, going: int) -> Reason:
    return Reason(
        "max_runs", f"{count(going, 'fill run')} going, and fill_max_runs is {pipeline.fill_max_runs}"
    )


def untaken(state: PipelineState, wanted: KeySet) -> KeySet:
    """Of `wanted`, what no run has taken and no person has written off."""
    return wanted - state.done - state.runs.live_keys - state.keys(Fact.TRIED) - state.keys(Fact.SKIPPED)


def given_up(state: PipelineState, wanted: KeySet) -> KeySet:
    """Of `wanted`, what a fill tried and left to a person."""
    return (wanted & state.keys(Fact.TRIED)) - state.done - state.runs.live_keys - state.keys(Fact.SKIPPED)


def decide_fill(world: World, state: PipelineState, now: float) -> FillDecision:
    pipeline = state.pipeline
    if not pipeline.fills_all:
        return FillDecision(Reason("off", 'fills are off: set fills = "all" to fill the whole range'))
    wanted = coverage_range(state, now)
    left = untaken(state, wanted)
    if not left:
        return FillDecision(_nothing_left(state, wanted))
    if hold := pause_hold(state) or window_hold(pipeline, now):
        return FillDecision(hold)
    going = [run for run in state.runs.fills.values() if not held_keys(world, state, run, now)]
    within_budget = affordable(world.project, state, state.runs.fills.values(), now)
    if isinstance(within_budget, Reason):
        return FillDecision(within_budget)
    if ahead := first_ready_run(world, state, now):
        return FillDecision(
            Reason("queued_runs", f"{ahead.trigger} run {ahead.id} is queued, and goes first")
        )
    free = left - reserved_keys(world, state.name)
    if not free:
        return FillDecision(Reason("queued_runs", "a rebuild is about to run the partitions that are left"))
    ready = ready_together(world, state, free, now)
    if not ready:
        return FillDecision(readiness_hold(world, state, free, now))
    slots = min(pipeline.fill_max_runs - len(going), within_budget)
    if slots <= 0:
        return FillDecision(slots_taken(pipeline, len(going)))
    return FillDecision(None, slots, _next_runs(pipeline, ready, slots))


def _nothing_left(state: PipelineState, wanted: KeySet) -> Reason:
    if live := wanted & state.runs.live_keys:
        return Reason("finishing", f"finishing the last {count(len(live), 'partition')}")
    if failed := given_up(state, wanted):
        return Reason(
            "complete",
            f"nothing left to take, but {count(len(failed), 'partition')} failed: "
            f"`orca resume RUN` or `orca backfill {state.name} @all`",
        )
    return Reason("complete", "complete" if wanted else "no partition is due yet")


def _next_runs(pipeline: Pipeline, free: KeySet, slots: int) -> tuple[KeySet, ...]:
    take = KeySet.tail if pipeline.fill_order == "newest" else KeySet.head
    size = pipeline.keys_per_run or 1
    if pipeline.sequential:
        # One run from each unbroken range, since the rest of the range must wait for it.
        spans = islice(free.spans(), slots)
        return tuple(KeySet.span(start, min(stop, start + size)) for start, stop in spans)
    chosen, runs = take(free, slots * size), []
    while chosen:
        runs.append(take(chosen, size))
        chosen -= runs[-1]
    return tuple(runs)
