"""Pausing a pipeline, and correcting its ledger by hand."""

from __future__ import annotations

from orca.engine import marks
from orca.engine.marks import Mark
from orca.operations.keys import list_keys, resolve
from orca.partitions import KeySet
from orca.store import Store


def set_paused(store: Store, pipeline: str, paused: bool) -> bool:
    """Returns whether that changed anything."""
    with store.write() as world:
        state = world.state_of(pipeline)
        if state.paused == paused:
            return False
        state.pause = "by a person" if paused else None
        world.save_state(state)
        return True


def mark(store: Store, pipeline: str, keys: str, how: Mark, now: float) -> tuple[KeySet, KeySet]:
    """The keys marked, and those dropped because the pipeline has no such partition."""
    listed = list_keys(store, pipeline, keys)
    with store.write() as world:
        state = world.state_of(pipeline)
        chosen, outside = resolve(world, state, keys, listed, now)
        return marks.mark(world, state, chosen, how, now), outside
