"""Sending records to a topic at a chosen pace."""

import time
from collections.abc import Iterable
from contextlib import closing

from ringfence_schemas.records import REPLAY_HEADER, Outgoing, Records
from ringfence_worker.kafka import Client
from ringfence_worker.kafka.topics import ensure_topics

TICK_SECONDS = 0.02


def replay(client: Client, topic: str, chunks: Iterable[Records], rate: float | None) -> int:
    """Publish records with the replay mark and the present time. Returns how many."""
    ensure_topics(client, [topic])
    sent = 0
    start = time.monotonic()
    with closing(client.producer()) as producer:
        for records in chunks:
            headers = [
                [
                    *(pair for pair in given or () if pair[0] != REPLAY_HEADER),
                    (REPLAY_HEADER, b"true"),
                ]
                for given in records.headers
            ]
            step = max(int(rate * TICK_SECONDS) if rate else len(records), 1)
            for first in range(0, len(records), step):
                if rate:
                    time.sleep(max(start + (sent + first) / rate - time.monotonic(), 0))
                part = slice(first, first + step)
                producer.send(
                    Outgoing(topic, records.keys[part], records.values[part], headers[part])
                )
                producer.confirm()
            sent += len(records)
    return sent
