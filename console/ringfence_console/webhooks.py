"""Delivers the outbox to the game, as Standard Webhooks: signed, in order for each entity."""

import base64
import binascii
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx2
import msgspec
from pydantic import SecretStr
from standardwebhooks import Webhook

from ringfence_cases.database import outbox
from ringfence_cases.database.connection import Database
from ringfence_cases.database.lease import Lease
from ringfence_cases.database.outbox import WEBHOOKS, Notice
from ringfence_console.posting import post
from ringfence_core.clock import now_ms
from ringfence_schemas.errors import RingfenceError

# So many messages are under way at once. More empty a backlog sooner, and load the game more.
AT_ONCE = 8
# The wait after a failure doubles from the first to the longest. A shorter one delivers sooner
# after an outage, and sends more requests during it.
FIRST_WAIT_MS, LONGEST_WAIT_MS = 1000, 600_000
MIN_SECRET_BYTES = 24


class Webhooks:
    def __init__(self, url: SecretStr, secret: SecretStr, database: Database) -> None:
        self._url, self._database, self._lease = url, database, Lease(database, WEBHOOKS)
        self._signer, self._client = Webhook(_key(secret)), httpx2.Client()
        self.stopping = threading.Event()

    def deliver(self) -> None:
        """Send what is due. A message leaves the outbox only once the game has accepted it."""
        while not self.stopping.is_set():
            with self._database.reading() as connection:
                if not outbox.due(connection, 1) and self._lease.was_taken:
                    return
            with self._database.writing() as connection:
                due = outbox.due(connection, AT_ONCE) if self._lease.take(connection) else []
            with ThreadPoolExecutor(AT_ONCE) as threads:
                results = list(
                    zip(due, threads.map(self._send, (d.notice for d in due)), strict=True)
                )
            with self._database.writing() as connection:
                outbox.remove(connection, [each.id for each, fault in results if not fault])
                for each, fault in results:
                    if fault:
                        wait = min(FIRST_WAIT_MS << min(each.attempts, 20), LONGEST_WAIT_MS)
                        outbox.postpone(connection, each, now_ms() + wait, fault)
            if all(fault for _, fault in results):
                return

    def close(self) -> None:
        self._lease.release()

    def _send(self, notice: Notice) -> str | None:
        happened, now = datetime.fromtimestamp(notice.ts / 1000, UTC), datetime.now(UTC)
        body = msgspec.json.encode(
            {"type": notice.type, "timestamp": happened, "data": notice.data}
        )
        headers = {
            "webhook-id": (message_id := f"msg_{notice.id}"),
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body.decode()),
        }
        return post(self._client, self._url, body, headers)


def _key(secret: SecretStr) -> bytes:
    try:
        key = base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if len(key) < MIN_SECRET_BYTES:
        raise RingfenceError(
            f"WEBHOOK_SECRET is `whsec_` and {MIN_SECRET_BYTES} or more random bytes in base64."
            " Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key
