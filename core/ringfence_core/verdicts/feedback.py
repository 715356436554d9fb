"""Publishes verdicts, and reads verdicts and alerts from their topics."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeVar

import msgspec
import structlog

from ringfence_core.codecs import decoder_for
from ringfence_core.kafka import Client, connect
from ringfence_core.kafka.reading import read_topic
from ringfence_core.kafka.topics import publish
from ringfence_core.settings import Settings
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.messages import Alert, Verdict
from ringfence_schemas.records import Outgoing, Record, Records
from ringfence_schemas.wire import OutputFormat, decode_verdict

log = structlog.get_logger()

Message = TypeVar("Message")


@dataclass(frozen=True)
class Feedback:
    client: Client
    feedback_topic: str
    anomalies_topic: str
    decoder: Decoder = field(default_factory=Decoder)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        topics = settings.feedback_topic, settings.anomalies_topic
        return cls(connect(settings.connection), *topics, decoder_for(settings))

    def publish(self, verdicts: Sequence[Verdict], output: OutputFormat) -> None:
        keys = [None if each.entity is None else str(each.entity).encode() for each in verdicts]
        values = list(map(output.encoder, verdicts))
        publish(self.client, Outgoing(self.feedback_topic, keys, values))

    def verdicts(self) -> list[Verdict]:
        """The verdicts that the topic holds now."""
        return list(self.one_by_one())

    def one_by_one(self, since: int = 0) -> Iterator[Verdict]:
        if self.feedback_topic in self.client.topics():
            for records in read_topic(self.client, self.feedback_topic, since):
                yield from _decoded(records, decode_verdict)

    def follow(self) -> Generator[list[Verdict], None, None]:
        """All the topic's verdicts and then new ones, with an empty list whenever it is quiet."""
        for records in read_topic(self.client, self.feedback_topic, follow=True):
            yield list(_decoded(records, decode_verdict))

    def collect(self, ledger: VerdictLedger) -> None:
        """Add the topic's verdicts, with the features of the alerts that they refer to."""
        ledger.add(self.one_by_one())
        self.attach_examples(ledger)

    def attach_examples(self, ledger: VerdictLedger, since: int = 0) -> None:
        if ledger.lacking_examples() and self.anomalies_topic in self.client.topics():
            ledger.attach_examples_from_alerts(self.alerts(since))

    def alerts(
        self, since: int = 0, until: int | None = None, *, follow: bool = False
    ) -> Iterator[Alert]:
        """The alerts that were published in a time range, or whose events are dated in it.

        Both times are checked, because a sender could hide an alert by choosing a false `ts`.
        """

        def in_range(time: int) -> bool:
            return since <= time and (until is None or time < until)

        # An alert that was published before `since` has a later `ts` only if that is false.
        chunks = read_topic(self.client, self.anomalies_topic, since, follow=follow)
        found = (each for records in chunks for each in self.published_alerts(records))
        return (alert for alert, published in found if in_range(published) or in_range(alert.ts))

    def published_alerts(self, records: Records) -> Iterator[tuple[Alert, int]]:
        """Each alert, with the time at which it was published."""

        def decode(record: Record) -> tuple[Alert, int]:
            return msgspec.convert(self.decoder.fields(record.value), Alert), record.timestamp

        return _decoded(records, decode)


def _decoded(records: Records, decode: Callable[[Record], Message]) -> Iterator[Message]:
    for record in records:
        try:
            yield decode(record)
        except (msgspec.DecodeError, ValueError, BadRecordError) as error:
            place = {"topic": records.topic, "partition": record.partition, "offset": record.offset}
            log.warning("record skipped", cause=str(error), **place)
