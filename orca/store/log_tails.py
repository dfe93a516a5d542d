"""What a run's attempts printed on other hosts, as far as the store has it."""

from __future__ import annotations

import base64

from orca.store.store import Store


class Tails:
    def __init__(self, store: Store, run_id: int) -> None:
        self._store, self._run_id = store, run_id
        self._given: dict[int, int] = {}  # by attempt, the bytes of it that are accounted for

    def more(self) -> bytes:
        """What has been added since the last call. Call it outside a transaction."""
        with self._store.read() as world:
            found = self._store.db.query(
                "SELECT attempt, place, written, tail FROM log_tails WHERE run = ? AND place <> ? "
                "ORDER BY attempt",
                (self._run_id, self._store.place(world)),
            )
        parts = []
        for attempt, place, written, text in found:
            tail, new = base64.b64decode(text), written - self._given.get(attempt, 0)
            self._given[attempt] = written
            if new > len(tail):
                parts.append(f"--- orca: {new - len(tail):,} bytes here are only in {place} ---\n".encode())
            if new > 0:
                parts.append(tail[-new:])
        return b"".join(parts)
