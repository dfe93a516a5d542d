"""Starts, advances and cancels rebuilds."""

from __future__ import annotations

from orca.engine import runs
from orca.engine.showing import add_pending
from orca.engine.snapshots import note_arrival
from orca.partitions import ALL_KEYS
from orca.policy.rebuilds import RebuildPlan, covers, due_entries
from orca.policy.runnable import next_rebuilt
from orca.state import Rebuild, RebuildEntry, Status, Trigger, World


def add_rebuild(
    world: World, dataset: str, keys: str, plan: RebuildPlan, now: float, throttled: bool = False
) -> Rebuild:
    world.last_ids.rebuild += 1
    rebuild = Rebuild(world.last_ids.rebuild, dataset, keys, now, plan.entries, throttled=throttled)
    world.save_rebuild(rebuild)
    clear_notices(world, dataset, keys)
    take_as_arrived(world, dataset, keys)
    return rebuild


def take_as_arrived(world: World, dataset: str, keys: str) -> None:
    """Whoever rebuilds from an outside dataset's keys says that they are there."""
    if dataset not in world.project.writers and keys.strip() != ALL_KEYS:
        note_arrival(world, dataset, keys)


def clear_notices(world: World, dataset: str, keys: str) -> None:
    if (source := world.sources.get(dataset)) and source.notices:
        source.notices = [notice for notice in source.notices if not covers(keys, notice.keys)]
        world.save_source(source)


def advance_rebuilds(world: World, now: float) -> None:
    for rebuild_id, rebuild in sorted(world.rebuilds.items()):
        for entry in due_entries(rebuild):
            if keys := next_rebuilt(world, rebuild_id, entry, now):
                state, entry.later = world.states[entry.pipeline], entry.unqueued - keys
                runs.queue(world, state, keys, Trigger.REBUILD, now, rebuild_id, rebuild.throttled)


def hand_back(world: World, entry: RebuildEntry, now: float) -> None:
    """Gives a sensor the keys that it left to a rebuild which won't run them after all."""
    if entry.status is not Status.SUCCEEDED:
        add_pending(world, world.states[entry.pipeline], entry.deferred, now)


def cancel_rebuild(world: World, rebuild: Rebuild, now: float) -> None:
    for entry in rebuild.plan.values():
        if entry.run is not None and (run := world.runs.get(entry.run)):
            runs.cancel(world, run, now)
    for entry in rebuild.plan.values():
        hand_back(world, entry, now)
    rebuild.status, rebuild.ended = Status.CANCELLED, now
    world.save_rebuild(rebuild)
