"""The names that a shell offers. The config isn't compiled for them, so Tab is quick and works mid-edit."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

# A shell puts what it is offered on the command line unquoted.
_NEEDS_NO_QUOTES = re.compile(r"\w[\w.-]*", re.ASCII)


def names(kind: str, prefix: str, find_config: Callable[[], Path]) -> list[str]:
    """The names of a kind, "pipeline" or "dataset". A message would garble the prompt, so there is none."""
    try:
        config = tomllib.loads(find_config().read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError):
        return []
    found = _table(config.get("pipelines")) if kind == "pipeline" else _datasets(config)
    plain = {name for name in found if isinstance(name, str) and _NEEDS_NO_QUOTES.fullmatch(name)}
    return sorted(name for name in plain if name.startswith(prefix))


def _datasets(config: dict[str, Any]) -> Iterator[object]:
    yield from _table(config.get("datasets"))
    for pipeline in map(_table, [config.get("defaults"), *_table(config.get("pipelines")).values()]):
        for step in [pipeline, *map(_table, _list(pipeline.get("steps")))]:
            for entry in _list(step.get("reads")) + _list(step.get("writes")):
                yield _table(entry).get("dataset", entry)


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
