"""Deletes old history. Build records, the ledger, pending keys and snapshot IDs aren't history, and stay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orca.state import Fact
from orca.state.world import CHARGE_SECONDS
from orca.store.database import Row
from orca.store.log_pruning import prune_logs
from orca.store.store import Store

BATCH = 500  # rows to a transaction, which then holds the lock for a few milliseconds

_ENDED_REBUILD = "status IN ('succeeded', 'cancelled')"
_OLD_RUN = (
    "is_open = 0 AND ended < ? "
    f"AND (rebuild IS NULL OR rebuild NOT IN (SELECT id FROM rebuilds WHERE NOT {_ENDED_REBUILD}))"
)
_OLD_ALERT = "created < ? AND due IS NULL"
_SPENT_NOTE = f"fact = '{Fact.READ_UNSEEN}' AND bits = '0'"  # its scope is never used again


@dataclass(frozen=True)
class _Kind:
    table: str
    is_old: str  # a condition on the cutoff


# Foreign keys take a run's steps and log tails with it, and a commit's sensings.
_HISTORY = (
    _Kind("runs", _OLD_RUN),
    _Kind("commits", "created < ? AND seen = 1"),
    _Kind("rebuilds", f"ended < ? AND {_ENDED_REBUILD}"),
    _Kind("charges", f"ended < ? - {CHARGE_SECONDS}"),  # however short `keep` is, a budget needs today's
)


def prune_batches(store: Store, cutoff: float) -> Iterator[tuple[str, int]]:
    """Deletes what ended before `cutoff`. Each step is one short transaction, and yields what went."""
    for kind in _HISTORY:
        after, search = 0, f"SELECT id FROM {kind.table} WHERE id > ? AND {kind.is_old} ORDER BY id"
        while ids := _find(store, search, after, cutoff):
            after = ids[-1][0]
            yield kind.table, _delete(store, kind, ids[0][0], after, cutoff)
    yield from _prune_table(store, "fires", ("pipeline", "at"), "at < ?", int(cutoff))
    yield from _prune_table(store, "alerts", ("id",), _OLD_ALERT, cutoff)
    yield from _prune_table(store, "actions", ("revision",), "at < ?", cutoff)
    yield from _prune_spent(store, "machines", ("id",), "ended < ?", cutoff)
    yield from _prune_spent(store, "pending", ("pipeline", "key"), "since IS NULL")
    yield from _prune_spent(store, "ledger", ("subject", "fact", "scope", "block"), _SPENT_NOTE)
    with store.read() as world:
        logs = store.logs(world)
    yield from (("logs", count) for count in prune_logs(store.db, logs))


def _prune_table(
    store: Store, table: str, key: tuple[str, ...], is_old: str, cutoff: float
) -> Iterator[tuple[str, int]]:
    """For a table that no World is read from, so that no process needs to hear of a row's going."""
    has_key = " AND ".join(f"{column} = ?" for column in key)
    while old := _find(store, f"SELECT {', '.join(key)} FROM {table} WHERE {is_old}", cutoff):
        with store.write():
            store.db.each(f"DELETE FROM {table} WHERE {has_key}", old)
        yield table, len(old)


def _prune_spent(
    store: Store, table: str, key: tuple[str, ...], is_spent: str, *parameters: object
) -> Iterator[tuple[str, int]]:
    """For rows that are left only to tell other processes that something has gone."""
    is_unchanged = " AND ".join(f"{column} = ?" for column in (*key, "revision"))
    search = f"SELECT {', '.join(key)}, revision FROM {table} WHERE {is_spent}"
    while spent := _find(store, search, *parameters):
        with store.write() as world:
            store.db.each(f"DELETE FROM {table} WHERE {is_unchanged}", spent)
            world.journal.deleted_through = max(row[-1] for row in spent)
        yield table, len(spent)
        if len(spent) < BATCH:
            break  # a busy sensor makes more as fast as they go


def _find(store: Store, sql: str, *parameters: object) -> Sequence[Row]:
    """Searching may take long, so it is done without the lock, and deleting checks again."""
    with store.db.transaction(write=False):
        return store.db.query(f"{sql} LIMIT {BATCH}", parameters)


def _delete(store: Store, kind: _Kind, first: int, last: int, cutoff: float) -> int:
    with store.write() as world:
        gone = store.db.query(
            f"DELETE FROM {kind.table} WHERE id BETWEEN ? AND ? AND {kind.is_old} RETURNING id, revision",
            (first, last, cutoff),
        )
        world.journal.deleted_through = max((revision for _, revision in gone), default=0)
    return len(gone)
