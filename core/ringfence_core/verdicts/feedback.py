"""Reads verdicts and alerts from their topics."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

import msgspec
import structlog

from ringfence_core.kafka import Client, connect
from ringfence_core.kafka.reading import read_topic
from ringfence_core.settings import Settings
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas.messages import Alert
from ringfence_schemas.records import Record
from ringfence_schemas.wire import decode_alert, decode_verdict

log = structlog.get_logger()

Message = TypeVar("Message")


@dataclass(frozen=True)
class Feedback:
    client: Client
    feedback_topic: str
    anomalies_topic: str

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(connect(settings.connection), settings.feedback_topic, settings.anomalies_topic)

    def collect(self, ledger: VerdictLedger) -> None:
        """Add the topic's verdicts, with the features of the alerts that they refer to."""
        if self.feedback_topic in self.client.topics():
            ledger.add(self._read(self.feedback_topic, decode_verdict))
        self.attach_examples(ledger)

    def attach_examples(self, ledger: VerdictLedger) -> None:
        if self.anomalies_topic in self.client.topics():
            ledger.attach_examples_from_alerts(self.alerts())

    def alerts(
        self, since: int = 0, until: int | None = None, *, follow: bool = False
    ) -> Iterator[Alert]:
        """The alerts that were published in a time range, or whose events are dated in it.

        Both times are checked, because a sender could hide an alert by choosing a false `ts`.
        """

        def in_range(time: int) -> bool:
            return since <= time and (until is None or time < until)

        def decode(record: Record) -> tuple[Alert, int]:
            return decode_alert(record.value or b""), record.timestamp

        # An alert that was published before `since` has a later `ts` only if that is false.
        found = self._read(self.anomalies_topic, decode, since, follow)
        return (alert for alert, published in found if in_range(published) or in_range(alert.ts))

    def _read(
        self,
        topic: str,
        decode: Callable[[Record], Message],
        since: int = 0,
        follow: bool = False,
    ) -> Iterator[Message]:
        for records in read_topic(self.client, topic, since, follow=follow):
            for record in records:
                try:
                    yield decode(record)
                except (msgspec.DecodeError, ValueError, RecursionError) as error:
                    position = {
                        "topic": topic,
                        "partition": record.partition,
                        "offset": record.offset,
                    }
                    log.warning("record skipped", cause=str(error), **position)
