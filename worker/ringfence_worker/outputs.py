"""Encodes a scored batch as the records to publish."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from ringfence_core.codecs import Encoder, encoder_for
from ringfence_core.kafka.interface import SEND_BYTES, TooLargeError
from ringfence_core.sample import Vector
from ringfence_core.scoring import NumberWriter, Scored
from ringfence_core.settings import Settings
from ringfence_schemas.batch import Mask
from ringfence_schemas.dead_letters import dead_letters
from ringfence_schemas.limits import MAX_OUTPUT_BYTES
from ringfence_schemas.messages import Alert, Identifier, Result, ResultBlock
from ringfence_schemas.packing import packed_features, packed_numbers
from ringfence_schemas.records import Outgoing
from ringfence_schemas.rows import features_of
from ringfence_schemas.wire import OutputFormat

# Longer runs need fewer calls, but hold more encoded results in memory at once.
RUN_EVENTS = 4096
# Records and their groups are made no smaller than this, for a topic that refuses large ones.
MIN_OUTPUT_BYTES = 15_000


class Outputs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        is_packed = settings.output_format is OutputFormat.MSGPACK
        self.features = packed_features if is_packed else features_of
        """The quickest way to write alerts' features that the output format takes."""
        self._numbers: NumberWriter = packed_numbers if is_packed else _listed
        self._max_bytes: defaultdict[str, int] = defaultdict(lambda: MAX_OUTPUT_BYTES)

    @property
    def send_bytes(self) -> int:
        return min([SEND_BYTES, *self._max_bytes.values()])

    def shrink_after(self, error: TooLargeError) -> bool:
        """Send less at once to a topic that has a low limit. Returns whether that can help."""
        settings, topic = self._settings, error.topic
        can_cut = topic == settings.dead_letter_topic or (
            topic == settings.scores_topic and settings.result_blocks
        )
        if error.is_one_record and not can_cut:
            return False
        tried = self._max_bytes[topic] if error.is_one_record else self.send_bytes
        self._max_bytes[topic] = max(tried // 4, MIN_OUTPUT_BYTES)
        return tried > MIN_OUTPUT_BYTES

    # With Avro, these ask the registry. So they wait for a batch, whose failure is survived.
    @cached_property
    def _encode_alert(self) -> Encoder:
        return encoder_for(self._settings, self._settings.anomalies_topic, Alert)

    @cached_property
    def _encode(self) -> Encoder:
        kind = ResultBlock if self._settings.result_blocks else Result
        return encoder_for(self._settings, self._settings.scores_topic, kind)

    def alerts(self, alerts: list[Alert]) -> Outgoing:
        return Outgoing(
            self._settings.anomalies_topic,
            _keys(alert.entity for alert in alerts),
            list(map(self._encode_alert, alerts)),
            [self._settings.output_format.headers] * len(alerts),
        )

    def results(self, scored: Scored) -> list[Outgoing]:
        """Each event's result, or else its dead letter."""
        topic, rejections = self._settings.dead_letter_topic, scored.batch.rejections
        letters = dead_letters(topic, scored.records, rejections, self._max_bytes[topic])
        return [letters, *self._scores(scored)]

    def _scores(self, scored: Scored) -> Iterator[Outgoing]:
        topic, codes = self._settings.scores_topic, self._settings.result_codes
        for events in _runs(scored.replayed):
            if self._settings.result_blocks:
                blocks = self._blocks(scored, events)
                yield Outgoing(topic, [None] * len(blocks), blocks)
            else:
                columns = scored.results(events, _listed, codes=codes)
                values = list(map(self._encode, columns.results()))
                yield Outgoing(topic, _keys(columns.entities), values)

    def _blocks(self, scored: Scored, events: slice) -> list[bytes]:
        """Encode the events as one block, and halve it until each part fits in a record."""
        codes = self._settings.result_codes
        block = self._encode(scored.results(events, self._numbers, codes=codes))
        if (
            len(block) <= self._max_bytes[self._settings.scores_topic]
            or events.stop - events.start == 1
        ):
            return [block]
        middle = (events.start + events.stop) // 2
        halves = slice(events.start, middle), slice(middle, events.stop)
        return [block for half in halves for block in self._blocks(scored, half)]


def _runs(replayed: Mask) -> Iterator[slice]:
    """Split the events into runs that are all live or all replayed."""
    changes = np.flatnonzero(np.diff(replayed)) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(replayed)]):
        for first in range(start, stop, RUN_EVENTS):
            yield slice(first, min(first + RUN_EVENTS, stop))


def _listed(numbers: Vector) -> object:
    return numbers.tolist()


def _keys(entities: Iterable[Identifier]) -> list[bytes]:
    return [str(entity).encode() for entity in entities]
