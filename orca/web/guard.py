"""What every request passes first: its Host, its Origin, the token and its size."""

from __future__ import annotations

import base64
import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1_000_000

_SENT_WITH_ALL = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _names_loopback(host_header: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    return False


def _is_from_another_site(headers: Headers, method: str) -> bool:
    """A link from elsewhere is fine: it shows the page to the person, not to that site."""
    site = headers.get("sec-fetch-site")
    if site == "same-origin":  # a browser's own word, which holds behind a proxy that rewrites Host
        return False
    if (origin := headers.get("origin")) is not None:
        return origin.partition("://")[2].lower() != headers.get("host", "").lower()
    is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return site not in (None, "none") and not is_link


def _credentials(header: str) -> tuple[str, bytes]:
    """The user's name, which is only what they say it is, and the token."""
    scheme, _, given = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, token = base64.b64decode(given).partition(b":")
            return "".join(filter(str.isprintable, user.decode(errors="replace")))[:64], token
    return "", given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def refusal(headers: Headers, method: str, path: str, token: str | None) -> tuple[int, str] | None:
    if token is None and not _names_loopback(headers.get("host", "")):
        # Otherwise a site could point its own name at this machine, and count as the same origin.
        return 403, "without ORCA_UI_TOKEN, orca answers only to localhost"
    if _is_from_another_site(headers, method):
        return 403, "another site may not call orca"
    given = _credentials(headers.get("authorization", ""))[1]
    if token is not None and path != "/healthz" and not hmac.compare_digest(given, token.encode()):
        return 401, "give ORCA_UI_TOKEN as a bearer token, or as the password with any name"
    if "transfer-encoding" in headers:
        return 411, "send a Content-Length"
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return 413, f"a request is at most {MAX_BODY_BYTES:,} bytes"
    return None


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SENT_WITH_ALL)
                MutableHeaders(scope=message).setdefault("cache-control", "no-cache")
            await send(message)

        app, headers = self._app, Headers(scope=scope)
        if refused := refusal(headers, scope["method"], scope["path"], self._token):
            challenge = (
                {"www-authenticate": 'Basic realm="orca", charset="UTF-8"'} if refused[0] == 401 else {}
            )
            app = JSONResponse({"error": refused[1]}, refused[0], challenge)
        scope.setdefault("state", {})["user"] = _credentials(headers.get("authorization", ""))[0]
        await app(scope, receive, send_guarded)
