"""A file of whole records: a recording, or events as JSON Lines."""

from collections.abc import Callable, Iterator

import numpy as np

from ringfence.files import cells
from ringfence.files.columns import Columns
from ringfence_core.sources import RecordSource
from ringfence_schemas.batch import Batch, Mask
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Records


class RecordFile(RecordSource):
    def __init__(self, name: str, read: Callable[[], Iterator[Records]], columns: Columns) -> None:
        super().__init__(name, read)
        self._label_field = columns.label or "label"

    def records(self, current: Layout | None = None) -> Iterator[Records]:
        return self.read()

    def has_labels(self, layout: Layout) -> bool:
        for records in self.read():
            for index in self.decoder.decode(records, layout).records[:1]:
                return self._label(records.values[index]) is not None
        return False

    def labelled(self, layout: Layout) -> Iterator[tuple[Batch, Mask]]:
        """Each batch, with True for the events whose label field says that they are anomalies."""
        for records in self.read():
            batch = self.decoder.decode(records, layout)
            found = {index: self._label(records.values[index]) for index in set(batch.records)}
            try:
                yield batch, np.array(cells.labels([found[i] for i in batch.records]), bool)
            except cells.CellError as error:
                place = f"{self.name}, event {batch.ids[error.row]}, field {self._label_field!r}"
                raise RingfenceError(f"{place}: {error}") from None

    def _label(self, value: bytes | None) -> object:
        return self.decoder.fields(value).get(self._label_field)
