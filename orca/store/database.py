"""What the store needs of a database. Queries are written once, with `?` for parameters."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Row = tuple[Any, ...]


class Database(Protocol):
    name: str  # safe to show: it holds no password
    patience: float  # seconds to wait for another process's lock

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Runs a statement once for each of `rows`."""

    def script(self, sql: str) -> None:
        """Runs a migration."""

    def transaction(self, write: bool) -> AbstractContextManager[None]:
        """One consistent view. Only one transaction that may `write` is open at a time, across processes."""

    def has_table(self, name: str) -> bool: ...

    def real_time(self) -> float:
        """The clock that leases run on."""

    def changed(self) -> bool:
        """Whether another connection may have written since the last call. Cheap."""

    def close(self) -> None: ...
