"""Publishes a file's records at a chosen pace."""

import heapq
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cache
from operator import attrgetter
from typing import IO

import msgpack

from ringfence_core.kafka import Client
from ringfence_core.kafka.interface import SEND_BYTES
from ringfence_core.kafka.topics import ensure_topics
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.plan import Role
from ringfence_schemas.errors import BadRecordError, RingfenceError
from ringfence_schemas.records import REPLAY_HEADER, Headers, Outgoing, Record, Records
from ringfence_schemas.times import as_time, joined

# Larger groups wait for fewer confirmations, and take more memory.
GROUP_RECORDS = 4096
# Records due within this time are sent together. More needs fewer sends, but blurs the pace.
TICK_SECONDS = 0.01
# Producers' clocks differ, so a record may be this much older than the first one.
DISORDER_MS = 600_000

Schedule = Iterable[tuple[float, Record]]
"""Each record, with the seconds after the start at which it is due."""


def at_rate(chunks: Iterable[Records], rate: float) -> Schedule:
    records = (record for chunk in chunks for record in chunk)
    return ((number / rate, record) for number, record in enumerate(records))


def at_speed(chunks: Iterable[Records], speed: float, decoder: Decoder) -> Schedule:
    """Schedule records at a multiple of their original pace."""
    first = None
    for record in _in_time_order(chunks, decoder):
        first = first or record.timestamp
        if record.timestamp < first - DISORDER_MS:
            raise RingfenceError(
                "--speed needs the events in order of time: sort them, or use --rate"
            )
        yield (record.timestamp - first) / 1000 / speed, record


def replay(client: Client, topic: str, schedule: Schedule, is_live: bool = False) -> int:
    """Publish records with the present time and, unless live, the replay mark. Returns how many."""
    mark: Headers = [] if is_live else [(REPLAY_HEADER, b"true")]
    ensure_topics(client, [topic])
    sent = 0
    with ExitStack() as stack:
        producers = cache(
            lambda zstd: stack.enter_context(closing(client.producer(compressed=zstd)))
        )
        for group in _when_due(schedule):
            # A record this large may have fitted its topic only because it was compressed.
            producer = producers(any(_size(record) > SEND_BYTES for record in group))
            headers = [
                [
                    *(h for h in record.headers or () if h[0] != REPLAY_HEADER),
                    *mark,
                ]
                for record in group
            ]
            producer.send(
                Outgoing(topic, [r.key for r in group], [r.value for r in group], headers)
            )
            producer.confirm()
            sent += len(group)
    return sent


def _size(record: Record) -> int:
    return len(record.key or b"") + len(record.value or b"")


def _when_due(schedule: Schedule) -> Iterator[list[Record]]:
    group: list[Record] = []
    start = None
    for due, record in schedule:
        start = start or time.monotonic()
        if len(group) == GROUP_RECORDS or start + due > time.monotonic() + TICK_SECONDS:
            yield group
            group = []
            time.sleep(max(start + due - time.monotonic(), 0))
        group.append(record)
    yield group


def _in_time_order(chunks: Iterable[Records], decoder: Decoder) -> Iterator[Record]:
    """Merge the partitions by time. A recording holds long runs of each, so they spill to files."""
    with ExitStack() as stack:
        spills: dict[int, IO[bytes]] = {}
        for record in (record for chunk in chunks for record in chunk):
            if record.partition not in spills:
                spills[record.partition] = stack.enter_context(tempfile.TemporaryFile())
            msgpack.pack(_timed(record, decoder), spills[record.partition])
        for spill in spills.values():
            spill.seek(0)
        partitions = (
            map(Record._make, msgpack.Unpacker(s, use_list=False)) for s in spills.values()
        )
        yield from heapq.merge(*partitions, key=attrgetter("timestamp"))


def _timed(record: Record, decoder: Decoder) -> Record:
    """A line of JSON has no record timestamp, so use its event's `ts`."""
    if record.timestamp > 0:
        return record
    with suppress(BadRecordError, ValueError):
        message, plan = decoder.describe(record.value, decoder.roles)
        cell = {role: message.leaves[path] for role, path in plan.cells.items()}.get
        given = joined(cell(Role.DATE), cell(Role.TIME) or cell(Role.USUAL_TIME)) or cell(
            Role.HINTED_TIME
        )
        if ts := as_time(given):
            return record._replace(timestamp=ts)
    raise RingfenceError("--speed needs a time on every event: use --rate, or --time")
