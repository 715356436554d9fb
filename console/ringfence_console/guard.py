"""Refuses foreign hosts, forged requests and large bodies, and sets the security headers."""

import time
from urllib.parse import urlsplit

from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringfence_core.settings import Settings

MAX_BODY_BYTES = 2**20
LOOPBACK = {"localhost", "127.0.0.1", "::1"}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, seconds: Histogram) -> None:
        self._app, self._seconds = app, seconds
        self._hosts = LOOPBACK | {urlsplit(settings.console_url or "").hostname} - {None}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
                self._seconds.labels(message["status"]).observe(time.perf_counter() - started)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        answer = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        await answer(scope, receive, with_headers)

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        # Another site's name could be pointed at this address, so that its pages may read ours.
        host = headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if name and port.isdecimal() else host).strip("[]") not in self._hosts:
            return 400, "this is not the console's host name: set CONSOLE_URL to its address"
        if "transfer-encoding" in headers:
            return 411, "a request needs a Content-Length"
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request may have {MAX_BODY_BYTES:,} bytes at most"
        # Another site cannot set this header, but it can make a browser send the cookie.
        has_token = headers.get("authorization", "").lower().startswith("bearer ")
        is_own_page = headers.get("origin") in (f"http://{host}", f"https://{host}")
        is_browser = "cookie" in headers or "origin" in headers
        if method not in ("GET", "HEAD") and is_browser and not (has_token or is_own_page):
            return 403, "this request did not come from the console's own pages"
        return None
