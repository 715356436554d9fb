"""Serves /metrics, /livez and /readyz over HTTP."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer

import structlog
from prometheus_client import CollectorRegistry, MetricsHandler

from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError

log = structlog.get_logger()

Probe = Callable[[], str | None]
"""Returns a description of what is wrong, or None."""


@contextmanager
def serving(
    settings: Settings, metrics: CollectorRegistry, probes: Mapping[str, Probe]
) -> Iterator[None]:
    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802 - the name is http.server's
            if self.path.partition("?")[0] == "/metrics":
                super().do_GET()
            elif self.path not in probes:
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                fault = probes[self.path]()
                self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if fault else HTTPStatus.OK)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(f"{fault or 'ok'}\n".encode())

    host, port = settings.metrics_host.strip("[]"), settings.metrics_port

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        if settings.model_fields_set & {"metrics_host", "metrics_port"}:
            raise RingfenceError(f"cannot serve metrics on {host}:{port}: {error}") from None
        # The default port is taken, perhaps by a second worker, so use any free one.
        server = Server((host, 0), Handler)
    shown = f"[{host}]" if ":" in host else host
    log.info("serving metrics", url=f"http://{shown}:{server.server_port}/metrics")
    threading.Thread(target=server.serve_forever, args=[0.1], name="endpoint", daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()
