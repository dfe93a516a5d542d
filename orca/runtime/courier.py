"""Sends recorded alerts, on a thread, so that a slow service holds up no tick."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Sequence
from math import inf

from orca.errors import UsageError
from orca.policy.reason import count
from orca.project import AlertSettings
from orca.sources.environment import read_secret
from orca.state import Alert, AlertKind, World
from orca.store import Store, outbox

_LOOK_SECONDS = 2.0  # between looks for alerts that are due again, or that another process recorded


class Courier:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._next_look = 0.0
        self._claimed: list[Alert] = []
        self._sending = self._settled = False
        self._tried: list[Alert] = []  # set by the thread, and kept until the store has them
        self._error = ""

    def due_in(self, world: World) -> float:
        if self._tried:
            return 0
        return self._next_look - time.monotonic() if world.project.alerts and not self._sending else inf

    def is_busy(self, world: World) -> bool:
        """Whether some alert has yet to be tried once."""
        return self._sending or (world.project.alerts is not None and not self._next_look)

    def look_now(self) -> None:
        self._next_look = 0

    def record(self, world: World) -> None:
        """In a transaction, last."""
        self._claimed, self._settled = [], bool(self._tried)
        if self._settled:
            outbox.settle(self._store.db, self._tried)
        elif self.due_in(world) <= 0:
            self._claimed = outbox.claim(self._store.db)
            self._next_look = time.monotonic() + _LOOK_SECONDS
        if world.journal.alerts:
            self.look_now()

    def committed(self, world: World) -> list[str]:
        """Returns what is news to a person."""
        if self._claimed and (settings := world.project.alerts):
            self._sending, work = True, (self._claimed, settings, self._store.root_of(world))
            threading.Thread(target=self._send, args=work, daemon=True).start()
        if not self._settled:
            return []
        before, self._error = self._error, next((alert.error for alert in self._tried if alert.error), "")
        self._tried, self._sending = [], False
        if not self._error:
            self.look_now()  # there may be more than one message held
        return (
            [f"can't send alerts: {self._error}; orca tries again"] if self._error not in ("", before) else []
        )

    def _send(self, alerts: list[Alert], settings: AlertSettings, root: str) -> None:
        try:
            self._tried = deliver(alerts, read_secret("[alerts] urls", settings.urls, root))
        except UsageError as error:
            self._tried = [alert._replace(error=str(error)) for alert in alerts]
        except Exception as error:  # its text might quote a URL, which holds a token
            self._tried = [alert._replace(error=f"Apprise raised {type(error).__name__}") for alert in alerts]


def deliver(alerts: Sequence[Alert], urls: str) -> list[Alert]:
    """One message to each of `urls`, of the alerts that it lacks. Returns them, marked with the outcome."""
    try:
        import apprise
    except ImportError:
        raise UsageError("alerts need the alerts extra: pip install 'orca-pipelines[alerts]'") from None
    if not urls.split():
        raise UsageError("[alerts] urls is empty")
    tried = {alert.id: alert._replace(error="") for alert in alerts}
    for number, url in enumerate(urls.split(), 1):
        digest, service = hashlib.sha256(url.encode()).hexdigest()[:8], apprise.Apprise()
        owed = [alert for alert in tried.values() if digest not in alert.delivered.split()]
        good_news = all(alert.kind == AlertKind.COMPLETE for alert in owed)
        error = ""
        if not service.add(url):
            error = f"URL {number} of [alerts] urls is not one that Apprise knows"
        elif owed and not service.notify(
            "\n".join(alert.text for alert in owed),
            f"orca: {owed[0].kind.replace('_', ' ') if len(owed) == 1 else count(len(owed), 'alert')}",
            apprise.NotifyType.SUCCESS if good_news else apprise.NotifyType.FAILURE,
            body_format=apprise.NotifyFormat.TEXT,
        ):
            error = f"the service at URL {number} of [alerts] urls didn't take the message"
        for alert in owed:
            sent = alert._replace(delivered=f"{alert.delivered} {digest}".strip())
            tried[alert.id] = alert._replace(error=error) if error else sent
    return list(tried.values())
