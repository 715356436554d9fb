"""The labels that a model was trained with. They cannot be used to measure that model."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ringfence_core.sample import entity_hashes
from ringfence_schemas.batch import Batch, Mask, Matrix
from ringfence_schemas.messages import Identifier, Verdict

Hashes = NDArray[np.uint32]
# A table's stand-in for an entity. In another file, it means somebody else.
ROW_NUMBER = re.compile(r"row \d+")


def _no_hashes() -> Hashes:
    return np.empty(0, np.uint32)


@dataclass(frozen=True)
class Seen:
    """Each entity or row takes four bytes. A collision can only make a label count as seen."""

    anomalous: Hashes = field(default_factory=_no_hashes)
    normal: Hashes = field(default_factory=_no_hashes)
    rows: Hashes = field(default_factory=_no_hashes)
    """The known anomalies, which can be recognised by their values even without an entity."""
    unnamed: Mask = field(default_factory=lambda: np.array(False))
    """Whether some known anomalies had no entity, so that its other events cannot be recognised."""

    @classmethod
    def of(
        cls,
        known: Matrix | None,
        entities: Sequence[Identifier] | None,
        verdicts: Mapping[str, Verdict] | None = None,
    ) -> Self:
        """`entities` sent the known anomalies that no verdict covers. None means nobody knows."""
        named = [each for each in entities or () if not ROW_NUMBER.fullmatch(str(each))]
        anomalous, normal = (
            [entity for entity, verdict in (verdicts or {}).items() if verdict.label == label]
            for label in ("anomalous", "normal")
        )
        rows = _no_hashes() if known is None else _row_hashes(known)
        unnamed = len(rows) > 0 if entities is None else len(named) < len(entities)
        return cls(
            np.unique(entity_hashes([*named, *anomalous])).astype(np.uint32),
            np.unique(entity_hashes(normal)).astype(np.uint32),
            np.unique(rows),
            np.array(unnamed),
        )

    def as_anomalies(self, batch: Batch) -> Mask:
        """The events that were known anomalies, or whose entities were."""
        seen = np.zeros(len(batch), bool)
        if len(self.anomalous):
            seen |= np.isin(entity_hashes(batch.entities), self.anomalous)
        if len(self.rows):
            seen |= np.isin(_row_hashes(batch.features), self.rows)
        return seen

    def with_any_label(self, entities: Sequence[Identifier]) -> Mask:
        return np.isin(entity_hashes(entities), np.append(self.anomalous, self.normal))


def _row_hashes(rows: Matrix) -> Hashes:
    # NaN and zero each have several bit patterns.
    plain = np.ascontiguousarray(np.where(np.isnan(rows), np.nan, rows + 0), "<f4")
    return np.fromiter(map(zlib.crc32, plain), np.uint32, len(plain))
