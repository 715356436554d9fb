"""A real console on loopback, and a server that stands for the game or for Slack."""

import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from ringfence_console.server import running_console
from ringfence_core.settings import Settings
from tests.cases.support import play, population
from tests.harness import until

TOKEN = "the-consoles-own-token"
MARKUP = "=<img src=x onerror=alert(1)><!channel>/../\n\x1b"
SECRET = "whsec_" + "c2VjcmV0" * 4


def fill(stream, detector, rng):
    """A model, a farm, and two cheats, of which one has a hostile name. Returns the event count."""
    detector.save(stream.settings.store)
    names, rows = population(rng)
    play(stream, [*names, MARKUP], [*rows, 1.2 * rows[-1]])
    return len(names) + 1


class Site(ExitStack):
    """Its HTTP methods send the console's own token."""

    def __init__(self, stream, **changes):
        super().__init__()
        self.stream = stream
        values = stream.values | {"console_port": 0, "console_token": TOKEN} | changes
        self.link = self.enter_context(running_console(Settings(**values)))
        self.url = self.link.rpartition("/")[0]
        self.admin = self.client(TOKEN)

    def client(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return self.enter_context(httpx2.Client(base_url=self.url, headers=headers, timeout=30))

    def with_role(self, role, name=None):
        return self.client(self.post("/api/tokens", name=name or role, role=role)["token"])

    def get(self, path, **query):
        return self.admin.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.admin.post(path, json=body).raise_for_status().json()

    def decide(self, label, *entities, **more):
        return self.post("/api/verdicts", label=label, entities=entities, **more)

    def ranked(self, entities=632):
        until(lambda: self.get("/api/status")["entities"] >= entities)
        return self

    def queued(self, **query):
        return [case["entity"] for case in self.get("/api/cases", limit=1000, **query)]


@contextmanager
def receiver():
    """Yields a server with a `url`, the requests that it `accepted`, and a rule that `refuses`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            is_refused = server.refuses(json.loads(body))
            if not is_refused:
                server.accepted.append((body, dict(self.headers)))
            self.send_response(500 if is_refused else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        server.accepted, server.refuses = [], lambda message: False
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
