from collections.abc import Iterator

import numpy as np

from ringfence.files import EventFile
from ringfence_schemas.batch import Batch, Matrix
from ringfence_schemas.layout import Layout


class Labelled:
    """A file as the trainer reads it when told to trust its labels."""

    remark = ". Events labelled as anomalies do not count"

    def __init__(self, events: EventFile) -> None:
        self.name = events.name
        self._events = events

    def layout(self, current: Layout | None = None) -> Layout | None:
        return self._events.layout(current)

    def batches(self, layout: Layout) -> Iterator[Batch]:
        for batch, anomalous in self._events.labelled(layout):
            yield batch.take(np.flatnonzero(~anomalous).tolist())

    def anomalies(self, layout: Layout) -> Iterator[Matrix]:
        return (batch.features[anomalous] for batch, anomalous in self._events.labelled(layout))
