"""When a schedule fires, and for which partition."""

from __future__ import annotations

from orca.partitions import WHOLE, KeySet, Schedule
from orca.policy.ranges import existing
from orca.project import Pipeline
from orca.state import PipelineState

# A long outage is caught up over several ticks, so that none holds the store's lock for long.
FIRES_PER_TICK = 1000


def fire_after(pipeline: Pipeline, time: float) -> int | None:
    if pipeline.schedule is None:
        return None
    return Schedule(pipeline.schedule, pipeline.timezone).after(time)


def fire_keys(pipeline: Pipeline, at: float) -> KeySet:
    """The partition that a fire at `at` runs; empty if it is outside `start` and `end`."""
    grid = pipeline.grid
    if not grid.timed:
        return KeySet.one(WHOLE)
    key = grid.at(at) if pipeline.fire == "current" else grid.last_ended(at)
    return existing(pipeline, KeySet.one(key), at)


def due_fires(state: PipelineState, now: float) -> list[int]:
    """The fires not yet acted on, oldest first."""
    pipeline, at = state.pipeline, state.next_fire
    if pipeline.schedule is None or at is None or at > now:
        return []
    schedule = Schedule(pipeline.schedule, pipeline.timezone)
    if pipeline.catchup == "latest":
        return [max(at, schedule.before(now))]
    fires: list[int] = []
    while at <= now and len(fires) < FIRES_PER_TICK:
        fires.append(at)
        at = schedule.after(at)
    return fires
