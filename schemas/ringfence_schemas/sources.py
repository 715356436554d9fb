"""Events that can be read more than once: a stretch of a topic, or a file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from ringfence_schemas.batch import Batch, Matrix
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.survey import LayoutSurvey
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Records


class EventSource(Protocol):
    name: str
    error_hint: str = ""
    """Text for the error message, in case the source gives too few events."""

    def layout(self, current: Layout | None = None) -> Layout | None:
        """The features that the events carry. Those of `current` keep their order."""

    def batches(self, layout: Layout) -> Iterator[Batch]: ...

    def anomalies(self, layout: Layout) -> Iterator[Matrix]:
        """The rows that the source itself labels as anomalies."""
        return iter(())


@dataclass
class RecordSource(EventSource):
    name: str
    read: Callable[[], Iterator[Records]]
    error_hint: str = ""
    decoder: Decoder = field(default_factory=Decoder)

    def layout(self, current: Layout | None = None) -> Layout | None:
        survey = LayoutSurvey(self.decoder)
        for records in self.read():
            survey.add(records)
        return survey.layout(current)

    def batches(self, layout: Layout) -> Iterator[Batch]:
        return (self.decoder.decode(records, layout) for records in self.read())
