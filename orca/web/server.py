"""Serves the application on a thread, which leaves the main one and its signals to a runtime."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import uvicorn

from orca.errors import UsageError
from orca.web.app import make_app
from orca.web.guard import is_loopback
from orca.web.site import Site


@contextmanager
def serving(store_url: str, now: Callable[[], float], host: str, port: int) -> Iterator[str]:
    """Gives the address of the pages. Port 0 is any free one."""
    token = os.environ.get("ORCA_UI_TOKEN", "").strip() or None
    if token is None and not is_loopback(host):
        raise UsageError(f"other machines could reach {host!r}: set ORCA_UI_TOKEN to a long secret first")
    is_v6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise UsageError(f"can't listen on {host} port {port}: {reason}; change --host or --port") from None
    with listener, closing(Site(store_url, now)) as site:
        config = uvicorn.Config(
            make_app(site, token),
            log_level="error",
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        address = f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
