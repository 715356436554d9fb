"""Stores each entity's profile, together with the offsets up to which the profiles count."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from ringfence_cases.database import tables
from ringfence_cases.database.bulk import insert_many
from ringfence_cases.database.connection import (
    KEYS_AT_ONCE,
    Database,
    DatabaseError,
    add,
    in_chunks,
    insert,
    upsert,
)
from ringfence_cases.database.erasures import erased, last_erasure
from ringfence_cases.database.history import add_days
from ringfence_cases.database.layouts import store_layout, stored_layout
from ringfence_cases.database.tables import offsets
from ringfence_cases.days import Days
from ringfence_cases.moments import Moments
from ringfence_cases.profiles import Context, Profiles
from ringfence_cases.running_sums import summed
from ringfence_core.clock import now_ms
from ringfence_core.kafka.interface import Bookmark
from ringfence_core.verdicts.erasures import Erased, key_of
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier

_decode_context = msgspec.msgpack.Decoder(Context).decode


class Position(NamedTuple):
    next: int = 0
    arrival: int = 0
    """When the record before `next` arrived."""
    epoch: int = -1
    topic_id: str = ""

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(self.next, self.epoch, self.topic_id)


class OvertakenError(Exception):
    """Another collector wrote first, or an entity was erased, so the events must be read again."""


class Evidence:
    def __init__(self, database: Database, topic: str) -> None:
        self._database, self._topic = database, topic

    def check_topic(self) -> None:
        with self._database.reading() as connection:
            other = connection.scalar(
                sa.select(offsets.c.topic).where(offsets.c.topic != self._topic)
            )
        if other:
            raise DatabaseError(
                f"{self._database.name} holds the evidence of the topic {other}, not of"
                f" {self._topic}: give each stream a DATABASE_URL of its own"
            )

    def positions(self) -> dict[int, Position]:
        with self._database.reading() as connection:
            rows = connection.execute(sa.select(offsets))
            return {
                row.partition: Position(row.next, row.arrival, row.epoch, row.topic_id)
                for row in rows
            }

    def erasures(self) -> tuple[Erased, int]:
        """The erased entities, and a number to give to `add`."""
        with self._database.reading() as connection:
            number = last_erasure(connection)
            return erased(connection), number

    def add(
        self,
        profiles: Profiles,
        days: Days,
        starts: Mapping[int, Position],
        ends: Mapping[int, Position],
        erasure: int,
    ) -> None:
        """Add the events between two positions, if the stored positions are still the first."""
        with self._database.writing() as connection:
            for partition in sorted(ends):
                self._advance(connection, partition, starts[partition], ends[partition])
            if last_erasure(connection) != erasure:
                raise OvertakenError
            layout_key = store_layout(connection, profiles.layout)
            _add_profiles(connection, profiles, layout_key)
            add_days(connection, days, layout_key)

    def read(self, layout: Layout) -> Profiles:
        query = sa.select(tables.profiles).order_by(tables.profiles.c.key)
        with self._database.reading() as connection:
            rows = connection.execute(query, execution_options={"yield_per": KEYS_AT_ONCE})
            return _stacked(connection, rows.partitions(), layout)

    def _advance(
        self, connection: sa.Connection, partition: int, start: Position, end: Position
    ) -> None:
        add(
            connection, offsets, [{"partition": partition, "topic": self._topic, **start._asdict()}]
        )
        same = (offsets.c[name] == value for name, value in start._asdict().items())
        unmoved = sa.and_(offsets.c.partition == partition, *same)
        if not connection.execute(offsets.update().where(unmoved).values(end._asdict())).rowcount:
            raise OvertakenError


def read_profiles(connection: sa.Connection, layout: Layout, entities: Iterable[str]) -> Profiles:
    """The profiles of those of the entities that have one."""
    return _stacked(connection, _rows_of(connection, sorted(map(key_of, entities))), layout)


def _stacked(
    connection: sa.Connection, chunks: Iterable[Sequence[sa.Row[Any]]], layout: Layout
) -> Profiles:
    parts = [part for chunk in chunks for part in _decoded(connection, chunk, layout)]
    return Profiles.stack(parts) if parts else Profiles.empty(layout)


def _add_profiles(connection: sa.Connection, new: Profiles, layout_key: bytes) -> None:
    keys, table = list(map(key_of, new.entities)), tables.profiles
    replacing = upsert(connection, table, table.c.keys())
    adding = insert(connection, table).on_conflict_do_nothing()
    # Taking keys in order keeps two collectors from waiting for each other.
    order = sorted(range(len(keys)), key=keys.__getitem__)
    for start in range(0, len(order), KEYS_AT_ONCE):
        numbers = order[start : start + KEYS_AT_ONCE]
        own_keys = [keys[number] for number in numbers]
        (rows,) = _rows_of(connection, own_keys, lock=True)
        merged = summed(new.layout, new.take(numbers), *_decoded(connection, rows, new.layout))
        stored, encoded = {row[0] for row in rows}, _encoded(merged, own_keys, layout_key)
        insert_many(connection, replacing, (row for row in encoded if row[0] in stored))
        unstored = [row for row in encoded if row[0] not in stored]
        if insert_many(connection, adding, unstored) < len(unstored):
            raise OvertakenError


def _rows_of(
    connection: sa.Connection, keys: Sequence[bytes], *, lock: bool = False
) -> Iterator[Sequence[sa.Row[Any]]]:
    key = tables.profiles.c.key
    for chunk in in_chunks(keys):
        query = sa.select(tables.profiles).where(key.in_(chunk)).order_by(key)
        yield connection.execute(query.with_for_update() if lock else query).all()


def _encoded(profiles: Profiles, keys: list[bytes], layout_key: bytes) -> list[tuple[Any, ...]]:
    moments = np.stack([*profiles.overall.arrays, *profiles.recent.arrays], axis=1, dtype="<f4")
    return list(
        zip(
            keys,
            [str(entity).encode() for entity in profiles.entities],
            repeat(layout_key),
            profiles.events.tolist(),
            profiles.last_times.tolist(),
            repeat(now_ms()),
            [each and msgspec.msgpack.encode(each) for each in profiles.contexts],
            map(np.ndarray.tobytes, moments),
            strict=False,
        )
    )


def _decoded(
    connection: sa.Connection, rows: Sequence[sa.Row[Any]], wanted: Layout
) -> Iterator[Profiles]:
    layout_of = itemgetter(tables.profiles.c.keys().index("layout"))
    for layout_key, same in groupby(sorted(rows, key=layout_of), layout_of):
        layout = stored_layout(connection, layout_key)
        _, entities, _, events, last_times, _, contexts, blobs = zip(*same, strict=True)
        moments = np.frombuffer(b"".join(blobs), "<f4").reshape(len(blobs), 6, -1).swapaxes(0, 1)
        names: list[Identifier] = [entity.decode() for entity in entities]
        own = np.fromiter((each and _decode_context(each) for each in contexts), object)
        facts = np.array(events), np.array(last_times), own
        yield Profiles(
            layout, names, *facts, Moments(*moments[:3]), Moments(*moments[3:])
        ).in_layout(wanted)
