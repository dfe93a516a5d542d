"""Alerts on their way out. Use these inside a transaction."""

from __future__ import annotations

from collections.abc import Iterable

from orca.state import Alert
from orca.store import rows
from orca.store.database import Database

MOST_AT_ONCE = 20  # in one message
MAX_ATTEMPTS = 12
_CLAIM_SECONDS = 120  # after which a sender is taken to have died
_LONGEST_WAIT = 3600


def claim(db: Database) -> list[Alert]:
    """The alerts that are due, which no other runtime will now send. New ones go before retries."""
    now = db.real_time()
    due = db.query(
        f"{rows.ALERTS.select} WHERE due <= ? ORDER BY attempts, created, id LIMIT {MOST_AT_ONCE}", (now,)
    )
    claimed = [a._replace(attempts=a.attempts + 1, due=now + _CLAIM_SECONDS) for a in map(Alert._make, due)]
    _update(db, claimed)
    return claimed


def settle(db: Database, tried: Iterable[Alert]) -> None:
    """Each has its `delivered` and `error` as the attempt left them."""
    now = db.real_time()
    _update(db, [alert._replace(due=_next_try(alert, now)) for alert in tried])


def _next_try(alert: Alert, now: float) -> float | None:
    if not alert.error or alert.attempts >= MAX_ATTEMPTS:
        return None
    return now + min(1 << 2 * (alert.attempts - 1), _LONGEST_WAIT)


def _update(db: Database, alerts: list[Alert]) -> None:
    if alerts:
        db.each(
            "UPDATE alerts SET (due, delivered, error, attempts) = (?, ?, ?, ?) "
            "WHERE id = ? AND attempts <= ?",
            [(a.due, a.delivered, a.error, a.attempts, a.id, a.attempts) for a in alerts],
        )


def newest(db: Database, limit: int = 10) -> list[Alert]:
    return [Alert(*row) for row in db.query(f"{rows.ALERTS.select} ORDER BY created DESC LIMIT ?", (limit,))]
