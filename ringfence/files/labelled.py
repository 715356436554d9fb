"""Adapts a labelled file for training."""

from collections.abc import Iterator

import numpy as np

from ringfence.files import EventFile
from ringfence_core.sources import EventSource
from ringfence_schemas.batch import Batch
from ringfence_schemas.layout import Layout


class LabelledSource(EventSource):
    """A training source that separates a file's normal events from its labelled anomalies."""

    error_hint = ". Events labelled as anomalies do not count"
    """The trainer appends this to its error when there are too few events."""

    def __init__(self, events: EventFile) -> None:
        self.name = events.name
        self._events = events

    def layout(self, current: Layout | None = None) -> Layout | None:
        return self._events.layout(current)

    def training_layout(self, current: Layout | None) -> Layout | None:
        return self._events.training_layout(current)

    def batches(self, layout: Layout) -> Iterator[Batch]:
        for batch, anomalous in self._events.labelled(layout):
            yield batch.take(np.flatnonzero(~anomalous).tolist())

    def anomalies(self, layout: Layout) -> Iterator[Batch]:
        for batch, anomalous in self._events.labelled(layout):
            yield batch.take(np.flatnonzero(anomalous).tolist())
