"""Which state each of a pipeline's partitions is in."""

from __future__ import annotations

from orca.partitions import EMPTY, KeySet, union
from orca.policy.ranges import coverage_range, existing
from orca.policy.readiness import ready_together
from orca.state import Fact, PipelineState, World

STATES = ("done", "stale", "running", "queued", "waiting", "retrying", "failed", "skipped", "missing")


def coverage(state: PipelineState, now: float) -> dict[str, KeySet]:
    """By state, with no key in two. It covers the pipeline's range, and any partition run ahead of that."""
    runs, kind = state.runs, state.pipeline.partitions
    owed = union(run.owed for run in runs.failed.values() if run.kind is kind)
    first_that_holds = {
        "running": union(run.keys for run in runs.running.values() if run.kind is kind),
        "retrying": union(run.keys for run in runs.retrying.values()),
        "queued": runs.live_keys,
        "skipped": state.keys(Fact.SKIPPED) - state.done,
        "stale": state.done & state.keys(Fact.STALE),
        "done": state.done,
        "failed": owed | state.keys(Fact.TRIED),
        "missing": coverage_range(state, now),
    }
    found, taken = {}, EMPTY
    for name, keys in first_that_holds.items():
        found[name] = existing(state.pipeline, keys, now) - taken
        taken |= keys
    return {name: found.get(name, EMPTY) for name in STATES}


def coverage_with_waiting(world: World, state: PipelineState, now: float) -> dict[str, KeySet]:
    """The coverage, with `waiting` for what is sensed or lacks its inputs or the partition before it."""
    found = coverage(state, now)
    unstarted = (found["queued"] | found["missing"]) - union(run.begun for run in state.runs.begun.values())
    waiting = unstarted - ready_together(world, state, unstarted, now)
    waiting |= found["missing"] & state.pending.keys
    return found | {"waiting": waiting} | {name: found[name] - waiting for name in ("queued", "missing")}
