"""A person's word on partitions. It commits no snapshot, so it starts no sensor."""

from __future__ import annotations

from typing import Literal

from orca.engine.results import credit
from orca.partitions import KeySet
from orca.state import Fact, PipelineState, World

Mark = Literal["done", "skipped", "missing"]


def mark(world: World, state: PipelineState, keys: KeySet, how: Mark) -> None:
    for fact in (Fact.DONE, Fact.TRIED, Fact.SKIPPED, Fact.STALE):
        world.forget(state, fact, keys)
    if how == "missing":
        return
    world.note(state, Fact.DONE if how == "done" else Fact.SKIPPED, keys)
    mapped = [step for step in state.pipeline.steps if not step.gathers]
    for failed in state.runs.failed_over(keys):
        credit(failed, mapped, keys)
        failed.owed -= keys
        world.save_run(failed)
