from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class AlertKind(StrEnum):
    FAILED = "failed"
    WATCHDOG = "watchdog"
    SENSE_ERROR = "sense_error"
    LATE = "late"
    COMPLETE = "complete"


class Alert(NamedTuple):
    id: str  # the same for the same event, whoever records it and however often
    kind: str
    text: str
    created: float
    attempts: int = 0
    due: float | None = 0  # on the real clock, when to try next; None once sent or given up
    delivered: str = ""  # a digest of each URL that has it
    error: str = ""
