"""A topic's recent traffic, as a source of events."""

import time
from collections.abc import Iterator
from datetime import timedelta

from ringfence_core.kafka import Client
from ringfence_core.kafka.reading import read_topic
from ringfence_core.sources import RecordSource
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.records import Records


def topic_window(client: Client, topic: str, length: timedelta, decoder: Decoder) -> RecordSource:
    """The topic is read outside the workers' group, so their offsets do not move."""
    if topic not in client.topics():
        return RecordSource(topic, lambda: iter(()), f". The topic {topic} does not exist")
    # The window has no upper end, since a producer's clock may run ahead of this one.
    since = max(int(1000 * (time.time() - length.total_seconds())), 0)
    error_hint = f". That is in the last {length.total_seconds() / 3600:.3g} hours of {topic}"
    return RecordSource(topic, lambda: read_topic(client, topic, since), error_hint, decoder)


def skip_replays(source: RecordSource) -> None:
    read = source.read

    def live_records() -> Iterator[Records]:
        for records in read():
            if any(replayed := records.replayed()):
                source.error_hint = ". Replayed events were skipped: --include-replayed takes them"
                records = records.take([index for index, mark in enumerate(replayed) if not mark])
            yield records

    source.read = live_records
