"""Recording a compiled project."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from orca.compile import Compiled
from orca.engine import registration
from orca.errors import UsageError
from orca.plan.changes import changes, registration_warnings
from orca.store import Store


@dataclass(frozen=True)
class Registered:
    changes: list[dict[str, Any]]
    warnings: list[str]


def register(
    store: Store, compiled: Compiled, now: float, *, paused: bool = False, may_retire: bool = False
) -> Registered:
    """Only with `may_retire` may the project lack a registered pipeline: it could be the wrong file."""
    with store.write() as world:
        gone = [name for name in world.project.pipelines if name not in compiled.project.pipelines]
        if gone and not may_retire:
            names = ", ".join(gone[:5]) + (f" and {len(gone) - 5:,} more" if len(gone) > 5 else "")
            raise UsageError(
                f"{compiled.source.filename} no longer has {names}: put back what is missing, "
                "or retire it with `orca register`"
            )
        done = Registered(changes(world, compiled), registration_warnings(world, compiled))
        registration.register(world, compiled.project, now, paused)
        return done
