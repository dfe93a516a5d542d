"""The facts that decisions are made from, in memory. `orca.store` loads and saves them."""

from orca.state.ledger import Fact
from orca.state.pipeline import PipelineState
from orca.state.records import (
    Charge,
    Commit,
    Lap,
    Owner,
    Rebuild,
    RebuildEntry,
    Run,
    Status,
    StepRecord,
    Trigger,
)
from orca.state.world import World

__all__ = [
    "Charge",
    "Commit",
    "Fact",
    "Lap",
    "Owner",
    "PipelineState",
    "Rebuild",
    "RebuildEntry",
    "Run",
    "Status",
    "StepRecord",
    "Trigger",
    "World",
]
