"""What the store needs of a database. Queries are written once, with `?` for parameters."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Row = tuple[Any, ...]

PATIENCE = 30.0


class Database(Protocol):
    name: str  # safe to show: it holds no password
    patience: float  # seconds to wait for another process's lock

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Runs a statement once for each of `rows`. A failure may show only later in the transaction."""

    def script(self, sql: str) -> None:
        """Runs a migration."""

    def transaction(self, write: bool) -> AbstractContextManager[None]:
        """One consistent view. Only one transaction that may `write` is open at a time, across processes."""

    def has_table(self, name: str) -> bool: ...

    def real_time(self) -> float:
        """The clock that leases run on."""

    def changed(self) -> bool:
        """Whether another connection may have written since the last call. Cheap."""

    def wake_fd(self) -> int | None:
        """What turns readable when `changed` is worth asking, if anything. Good until the next call."""

    def close(self) -> None: ...


def storable(values: Sequence[Any]) -> list[Any]:
    """With NULs and lone surrogates written as escapes, since a database refuses them."""
    return [
        value.encode(errors="backslashreplace").decode().replace("\0", "\\0")
        if isinstance(value, str) and not value.isprintable()
        else value
        for value in values
    ]
