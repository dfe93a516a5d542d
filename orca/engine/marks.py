"""A person's word on partitions. It commits no snapshot, so it starts no sensor."""

from __future__ import annotations

from typing import Literal

from orca.engine.alerts import note_complete
from orca.engine.results import credit
from orca.engine.runs import make_good
from orca.partitions import KeySet
from orca.state import Fact, PipelineState, World

Mark = Literal["done", "skipped", "missing"]


def mark(world: World, state: PipelineState, keys: KeySet, how: Mark, now: float) -> KeySet:
    """Returns the keys marked: a partition that is done is no hole, so it can't be skipped."""
    if how == "skipped":
        keys -= state.done
    for fact in (Fact.DONE, Fact.TRIED, Fact.SKIPPED, Fact.STALE):
        world.forget(state, fact, keys)
    if how != "missing":
        world.note(state, Fact.DONE if how == "done" else Fact.SKIPPED, keys)
    for failed in state.runs.failed_over(keys):
        if how == "missing":
            failed.progress = {step: done - keys for step, done in failed.progress.items()}
            failed.recorded -= keys
            world.save_run(failed)
        else:
            credit(failed, state.pipeline.deciding_steps, keys)
            make_good(world, failed, keys, now)
    if how != "missing":
        note_complete(world, state, now)
    return keys
