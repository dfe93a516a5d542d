"""Turns a schedule's fires into runs."""

from __future__ import annotations

from orca.engine import runs
from orca.partitions import KeySet
from orca.policy.fires import due_fires, fire_after, fire_keys
from orca.policy.rebuilds import reserved_keys
from orca.state import Fact, PipelineState, Run, Trigger, World
from orca.state.records import RANK


def fire_due(world: World, state: PipelineState, now: float) -> None:
    if waiting := state.keys(Fact.REFIRE):
        free = waiting - state.runs.live_keys - reserved_keys(world, state.name)
        world.forget(state, Fact.REFIRE, free)
        for key in free:
            runs.queue(world, state, KeySet.one(key), Trigger.SCHEDULE, now)
    if fires := due_fires(state, now):
        for at in fires:
            keys = fire_keys(state.pipeline, at)
            run = _fire(world, state, keys, now) if keys else None
            world.journal.fires.append((state.name, at, run.id if run else None))
        state.last_fire, state.next_fire = fires[-1], fire_after(state.pipeline, fires[-1])
        world.save_state(state)


def _fire(world: World, state: PipelineState, keys: KeySet, now: float) -> Run | None:
    """The run that answers the fire, or None if it has to wait for the partition."""
    holder = state.runs.holder(keys.first)
    if holder is None and not keys & reserved_keys(world, state.name):
        return runs.queue(world, state, keys, Trigger.SCHEDULE, now)
    if holder and not holder.attempts and not keys & holder.begun and holder.rebuild is None:
        holder.rank, holder.fired = RANK[Trigger.SCHEDULE], holder.fired | keys
        world.save_run(holder)
        return holder
    world.note(state, Fact.REFIRE, keys)
    return None
