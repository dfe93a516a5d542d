"""Which state each of a pipeline's partitions is in."""

from __future__ import annotations

from orca.partitions import EMPTY, KeySet, union
from orca.policy.ranges import coverage_range, existing
from orca.state import Fact, PipelineState

STATES = ("done", "stale", "running", "queued", "retrying", "failed", "skipped", "missing")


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
    return {name: found[name] for name in STATES}
