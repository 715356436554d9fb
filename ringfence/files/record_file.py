"""A file of whole records: a recording, or events as JSON Lines."""

from collections.abc import Callable, Iterator

import numpy as np

from ringfence.files import cells
from ringfence.files.columns import Columns
from ringfence_core.sources import RecordSource
from ringfence_schemas.batch import Batch, Mask
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.plan import Role
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Records


class RecordFile(RecordSource):
    def __init__(self, name: str, read: Callable[[], Iterator[Records]], columns: Columns) -> None:
        super().__init__(name, read, decoder=Decoder(columns.roles, columns.registry))
        self.columns = columns

    def has_labels(self, layout: Layout) -> bool:
        for records in self.read():
            for index in self.decoder.decode(records, layout).records[:1]:
                return self._label(records.values[index]) is not None
        return False

    def labelled(self, layout: Layout) -> Iterator[tuple[Batch, Mask]]:
        """Each batch, with True for the events whose label field says that they are anomalies."""
        normal, has_normal = self.columns.normal, False
        for records in map(self.wanted, self.read()):
            batch = self.decoder.decode(records, layout)
            found = {index: self._label(records.values[index]) for index in set(batch.records)}
            try:
                labels = np.array(cells.labels([found[i] for i in batch.records], normal), bool)
            except cells.CellError as error:
                field = self.decoder.roles.label or "label"
                place = f"{self.name}, event {batch.ids[error.row]}, field {field!r}"
                raise RingfenceError(f"{place}: {error}") from None
            has_normal |= not labels.all()
            yield batch, labels
        if normal and not has_normal:
            raise RingfenceError(f"no event of {self.name} has the label {normal[0]!r}")

    def _label(self, value: bytes | None) -> object:
        message, plan = self.decoder.describe(value, self.decoder.roles)
        return message.leaves[plan.cells[Role.LABEL]] if Role.LABEL in plan.cells else None
