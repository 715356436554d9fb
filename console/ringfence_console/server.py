"""Runs the console: the case service, the senders, the metrics, and the HTTP server."""

import gc
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import structlog
import uvicorn
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector

from ringfence_cases.database.connection import Database, DatabaseError
from ringfence_cases.desk.deliveries import deliveries
from ringfence_cases.metrics import ServiceMetrics
from ringfence_console.app import create_app
from ringfence_console.context import Console
from ringfence_console.guard import LOOPBACK, Guard
from ringfence_console.keys import MIN_TOKEN_LENGTH
from ringfence_console.slack import Digest
from ringfence_console.webhooks import Webhooks
from ringfence_core.background import JOIN_SECONDS, Repeating
from ringfence_core.endpoint import serving
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError

log = structlog.get_logger()

# A request gives up the GIL at each query, and then waits this long for a busy thread to hand it
# back. Python's 5 ms would add up to seconds. A shorter time slows down the collector.
SWITCH_SECONDS = 0.0002
# Slack's digest is checked for this often.
DIGEST_SECONDS = 2
MAX_CONNECTIONS = 1000


@contextmanager
def running_console(settings: Settings) -> Iterator[str]:
    """Serve until the block ends. Yields the link to open."""
    token = settings.console_token
    is_exposed = settings.console_host not in LOOPBACK
    if is_exposed and token and len(token.get_secret_value()) < MIN_TOKEN_LENGTH:
        raise RingfenceError(f"beyond loopback, CONSOLE_TOKEN needs {MIN_TOKEN_LENGTH} characters")
    with ExitStack() as stack:
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(SWITCH_SECONDS)
        console = Console(settings, stack.enter_context(Database(settings)))
        listener = stack.enter_context(_listen(settings))
        registry = CollectorRegistry()
        app = Guard(create_app(console), settings, _add_metrics(registry, console))
        # A full collection would walk all of torch's objects, while every request waits.
        gc.freeze()
        stack.callback(gc.unfreeze)
        stack.enter_context(_with_senders(console))
        stack.enter_context(_serving_http(app, listener))
        # It is ready without Kafka and the store, or nobody could read that they are away.
        probes = {
            "/livez": lambda: None,
            "/readyz": lambda: console.service.faults().get("the database"),
        }
        stack.enter_context(serving(settings, registry, probes))
        host = "[::1]" if settings.console_host == "::1" else "127.0.0.1"
        home = (settings.console_url or f"http://{host}:{listener.getsockname()[1]}").rstrip("/")
        log.info("serving the console", url=home, database=console.database.name)
        yield f"{home}/?token={console.keys.made_up}" if console.keys.made_up else f"{home}/"


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.console_host, settings.console_port
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise RingfenceError(f"cannot listen on {host}:{port}: {error}. Set CONSOLE_PORT") from None
    # Otherwise a page's body would wait 40 ms for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _add_metrics(registry: CollectorRegistry, console: Console) -> Histogram:
    def waiting() -> float:
        with suppress(DatabaseError):
            return deliveries(console.database).waiting if console.settings.webhook_url else 0
        return float("nan")

    ProcessCollector(registry=registry)
    registry.register(ServiceMetrics(console.service))
    meaning = "Webhook messages that have not been delivered."
    Gauge("ringfence_console_outbox", meaning, registry=registry).set_function(waiting)
    name, meaning = "ringfence_console_request_seconds", "The time to answer a request."
    return Histogram(name, meaning, ["status"], registry=registry)


@contextmanager
def _with_senders(console: Console) -> Iterator[None]:
    settings, database, tasks = console.settings, console.database, console.service.tasks
    webhooks = None
    if settings.webhook_url and settings.webhook_secret:
        webhooks = Webhooks(settings.webhook_url, settings.webhook_secret, database)
        tasks.append(Repeating("the webhook", webhooks.deliver))
    if settings.slack_url:
        digest = Digest(settings.slack_url, settings, database)
        tasks.append(Repeating("Slack", digest.send_if_due, DIGEST_SECONDS))
    with ExitStack() as stack:
        if webhooks:
            stack.callback(webhooks.close)
        stack.enter_context(console.service.running())
        if webhooks:
            stack.callback(webhooks.stopping.set)
        yield


@contextmanager
def _serving_http(app: Guard, listener: socket.socket) -> Iterator[None]:
    # There is no access log, because an address can hold the token or an entity's id.
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=JOIN_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * JOIN_SECONDS)
