"""Encodes and publishes the demo's events."""

from collections.abc import Sequence

from ringfence.demo.world import Visits
from ringfence_core.kafka import Producer
from ringfence_schemas import encode_block, encode_event
from ringfence_schemas.records import Outgoing

# Larger blocks need fewer records, but each must fit within the broker's size limit.
BLOCK_VALUES = 10_000


def publish_events(
    producer: Producer, topic: str, visits: Visits, prefix: str, names: Sequence[str] | None
) -> None:
    """Publish a record for each event, keyed by its entity, as a game server would."""
    entities = visits.entities(prefix)
    values = [
        encode_event(dict(zip(names, row.tolist(), strict=True)) if names else row, ts=ts or None)
        for row, ts in zip(visits.features, visits.ts.tolist(), strict=True)
    ]
    producer.send(Outgoing(topic, [entity.encode() for entity in entities], values))
    producer.confirm()


def publish_blocks(
    producer: Producer, topic: str, visits: Visits, prefix: str, names: Sequence[str] | None
) -> None:
    """Publish many events in each record, so that a week fits in the embedded broker."""
    size = BLOCK_VALUES // visits.features.shape[1]
    parts = [visits[start : start + size] for start in range(0, len(visits), size)]
    values = [
        encode_block(p.features, entities=p.entities(prefix), ts=p.ts.tolist(), names=names)
        for p in parts
    ]
    producer.send(Outgoing(topic, [b"%d" % n for n in range(len(values))], values))
    producer.confirm()
