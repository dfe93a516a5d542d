from __future__ import annotations

from collections.abc import Sequence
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


def some(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
