from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reason:
    """Why something isn't happening. It is made where that is decided, and shown unchanged."""

    code: str
    text: str
    until: float | None = None  # when the clock alone may end it


def count(number: int, noun: str) -> str:
    """`1 run`, `1,461 runs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
