"""A topic's recent traffic, as a source of events."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import timedelta
from itertools import islice

from ringfence_core.kafka import Client, Consumer
from ringfence_core.kafka.reading import offsets_since, read_to_end, read_topic, within
from ringfence_core.kafka.stripes import Stripe, rounds_of_stripes
from ringfence_core.sources import RecordSource
from ringfence_schemas.batch import Batch
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Records

# A round of sampling reads this many records, or bytes. It should fill the trainer's sample.
ROUND_RECORDS, ROUND_BYTES = 200_000, 2**28
# More rounds find enough entities behind a busier sender, and take longer if there are few.
MAX_ROUNDS = 20
# The size of a record is estimated from this many at the end of each partition.
PROBED_RECORDS = 20


class TopicWindow(RecordSource):
    """It is read outside the workers' group, so their offsets do not move."""

    def __init__(self, client: Client, topic: str, length: timedelta, decoder: Decoder) -> None:
        # The window has no upper end, since a producer's clock may run ahead of this one.
        self._since = max(int(1000 * (time.time() - length.total_seconds())), 0)
        self._client = client
        hint = f". That is in the last {length.total_seconds() / 3600:.3g} hours of {topic}"
        super().__init__(topic, lambda: read_topic(client, topic, self._since), hint, decoder)

    def layout(self, current: Layout | None = None) -> Layout | None:
        # A second round is read only if the first holds nothing usable, such as only replays.
        with closing(self._rounds()) as rounds:
            return next(filter(None, (self.layout_of(each, current) for each in rounds)), None)

    def rounds(self, layout: Layout) -> Iterator[Iterator[Batch]]:
        return (self.decoded(each, layout) for each in self._rounds())

    def _rounds(self) -> Generator[Iterator[Records], None, None]:
        with closing(self._client.consumer(self.name)) as consumer:
            window = offsets_since(consumer, self._since)
            ends = [(partition, offsets[-PROBED_RECORDS:]) for partition, offsets in window.items()]
            sizes = [len(v or b"") for each in self._read(consumer, ends) for v in each.values]
            fitting = 1 + ROUND_BYTES * len(sizes) // (1 + sum(sizes)) if sizes else ROUND_RECORDS
            count = min(ROUND_RECORDS, fitting)
            for stripes in islice(rounds_of_stripes(window, count), MAX_ROUNDS):
                yield self._read(consumer, stripes)

    def _read(self, consumer: Consumer, stripes: list[Stripe]) -> Iterator[Records]:
        # One at a time, because a client goes on fetching a partition whose stripe has ended.
        for partition, offsets in stripes:
            for records in read_to_end(consumer, {partition: offsets.start}, {partition: offsets}):
                yield within(records, self._since)


def topic_window(client: Client, topic: str, length: timedelta, decoder: Decoder) -> RecordSource:
    if topic not in client.topics():
        return RecordSource(topic, lambda: iter(()), f". The topic {topic} does not exist")
    return TopicWindow(client, topic, length, decoder)
