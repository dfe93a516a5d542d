"""What every kind of outside dataset offers: `poll(Request) -> Polled`, or an exception that says why not."""

from __future__ import annotations

from dataclasses import dataclass

from orca.project import Dataset

# The properties of a table's snapshot that orca reads. `orca.step.Context` gives a step both.
PARTITIONS_PROPERTY = "orca.partitions"
STORE_PROPERTY = "orca.store"


@dataclass(frozen=True)
class Request:
    dataset: Dataset
    root: str  # the project's folder, which is also the working directory of a poll
    cursor: str | None  # from the last good poll; None asks for what the dataset holds now
    now: float  # on orca's clock
    store_id: str
    keyed: bool = False  # whether its keys are any text, not times
