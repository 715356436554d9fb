"""Reads a time range of a topic without joining a consumer group."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

from ringfence_core.kafka.interface import METADATA_SECONDS, Client, Consumer, KafkaError
from ringfence_schemas.records import Records

# Larger chunks need fewer polls and more memory.
CHUNK_RECORDS, CHUNK_BYTES = 4096, 2**23
# The first poll is made before the size of a record is known.
FIRST_CHUNK_RECORDS = 256
# A longer poll wakes less often on a quiet topic, but notices the end of the range later.
POLL_SECONDS = 0.2
# A longer wait survives longer outages, but reports a dead broker later.
STALL_SECONDS = 60


def read_topic(
    client: Client, topic: str, since: int = 0, until: int | None = None, *, follow: bool = False
) -> Iterator[Records]:
    """Yield all partitions' records with timestamps in [since, until), in epoch milliseconds.

    Reading stops at the end offsets that the topic had at the start. With `follow` it continues
    until the clock passes `until`, and yields an empty chunk whenever the topic is quiet.
    """
    if topic not in client.topics():
        raise KafkaError(f"the topic {topic} does not exist")
    return _read(client, topic, since, until, follow)


def _read(
    client: Client, topic: str, since: int, until: int | None, follow: bool
) -> Iterator[Records]:
    with closing(client.consumer(topic)) as consumer:
        bounds = offsets_since(consumer, since)
        starts = {partition: offsets.start for partition, offsets in bounds.items()}
        chunks = (
            follow_from(consumer, starts, until)
            if follow
            else read_to_end(consumer, starts, bounds)
        )
        for records in chunks:
            yield within(records, since, until)


def within(records: Records, since: int, until: int | None = None) -> Records:
    times = [max(timestamp, 0) for timestamp in records.timestamps]
    kept = [n for n, time in enumerate(times) if since <= time and (until is None or time < until)]
    return records if len(kept) == len(records) else records.take(kept)


def offsets_since(consumer: Consumer, since: int) -> dict[int, range]:
    """Each partition's offsets, from the first record with a timestamp of `since` or later."""
    bounds = consumer.bounds()
    # A partition that has no offset even for time zero has no time index, as on the embedded
    # broker. It is read from its start.
    indexed = consumer.offsets_at(0) if since else {}
    found = consumer.offsets_at(since) if indexed else {}
    return {
        p: range(found.get(p, held.stop), held.stop) if p in indexed else held
        for p, held in bounds.items()
    }


def follow_from(
    consumer: Consumer, starts: dict[int, int], until: int | None = None
) -> Iterator[Records]:
    """Yield each poll from these offsets on. New partitions are read from their start."""
    consumer.assign(offsets := dict(starts))
    next_look = time.monotonic() + METADATA_SECONDS
    while until is None or time.time() < until / 1000:
        records = consumer.poll(CHUNK_RECORDS, POLL_SECONDS)
        offsets |= records.next_offsets()
        yield records
        if time.monotonic() > next_look:
            # The client itself reconnects after an outage.
            with suppress(KafkaError):
                if added := {p: b.start for p, b in consumer.bounds().items() if p not in offsets}:
                    consumer.assign(offsets := offsets | added)
            next_look = time.monotonic() + METADATA_SECONDS
    yield from read_to_end(consumer, offsets, consumer.bounds())


def read_to_end(
    consumer: Consumer, starts: dict[int, int], bounds: dict[int, range]
) -> Iterator[Records]:
    """Yield the records from these offsets up to the ends of `bounds`."""
    consumer.assign(starts)
    ends = {p: bounds[p].stop for p, start in starts.items() if start < bounds[p].stop}
    last_record, size = time.monotonic(), FIRST_CHUNK_RECORDS
    # Compare positions, not record offsets: a partition may end with transaction markers.
    while left := sum(
        max(ends.get(p, -1) - max(at, starts[p]), 0) for p, at in consumer.positions().items()
    ):
        records = consumer.poll(min(left, size) if len(starts) == 1 else size, POLL_SECONDS)
        if records:
            size = min(CHUNK_RECORDS, records.count_in(CHUNK_BYTES))
            locations = enumerate(zip(records.partitions, records.offsets, strict=True))
            kept = [i for i, (p, offset) in locations if offset < ends.get(p, 0)]
            yield records if len(kept) == len(records) else records.take(kept)
            last_record = time.monotonic()
        elif time.monotonic() - last_record > STALL_SECONDS:
            raise KafkaError(f"{records.topic} gave no records for {STALL_SECONDS} seconds")
