"""The Python API: fit, score and store, on arrays or data frames."""

import math
import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from ringfence.files.arrays import frame_grid
from ringfence.files.columns import Columns
from ringfence.files.table import Table
from ringfence_core.detector import DEFAULT_ALERT_RATE, DeviceName
from ringfence_core.detector.devices import choose_device
from ringfence_core.detector.model import Model, Scores
from ringfence_core.store.documents import Training
from ringfence_core.store.models import ModelStore
from ringfence_schemas.batch import Matrix, as_float32
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason
from ringfence_trainer import fitting

__all__ = ["Detector", "Scores", "fit", "load"]

Rows = Any
"""A matrix, a list of rows, or a pandas or polars frame, whose columns go by name."""


class Detector:
    """A fitted model. It gives the scores that a worker would give."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def version(self) -> str | None:
        """Its name in a store, once it is in one."""
        return self.model.version or None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.model.layout.names

    @property
    def alert_rate(self) -> float:
        return self.model.alert_rate

    def score(self, rows: Rows) -> Scores:
        return self.model.score(_matrix(rows, self.model.layout))

    def embed(self, rows: Rows) -> Matrix:
        """Each row's code."""
        return self.model.embed(_matrix(rows, self.model.layout))

    def reconstruct(self, rows: Rows) -> Matrix:
        """What the model expected each row to be, in the rows' own units."""
        return self.model.expected(_matrix(rows, self.model.layout))

    def explain(self, rows: Rows) -> list[list[Reason]]:
        """For each row, the features that add most to its score."""
        return self.model.explain(_matrix(rows, self.model.layout))

    def save(self, store: str | PathLike[str]) -> str:
        """Make this the store's current model, and return its version."""
        target = ModelStore(store)
        target.promote(target.add(self.model, Training("Python")))
        return self.model.version


def fit(
    rows: Rows,
    known_anomalies: Rows | None = None,
    feature_names: Sequence[str] | None = None,
    shape: Sequence[int] | None = None,
    seed: int = 0,
    *,
    preset: str = "default",
    alert_rate: float = DEFAULT_ALERT_RATE,
    device: DeviceName = "auto",
) -> Detector:
    """Fit a detector to mostly normal rows. `shape` says that they are flattened images."""
    if feature_names is not None:
        layout = Layout.named(list(map(str, feature_names)))
    elif _is_frame(rows):
        layout = _table(rows).layout()
    else:
        rows = _numbers(rows)
        layout = Layout(rows.shape[1])
    options = fitting.Options(preset, shape, seed, _checked(alert_rate), choose_device(device))
    known = None if known_anomalies is None else _matrix(known_anomalies, layout)
    return Detector(fitting.fit(_matrix(rows, layout), layout, options, known).to(device))


def load(
    store: str | PathLike[str] = "models",
    version: str | None = None,
    *,
    alert_rate: float | None = None,
    device: DeviceName = "auto",
) -> Detector:
    """A stored detector: by default the current one, at the alert rate it was trained with."""
    model = ModelStore(store).load(version).to(device)
    if alert_rate is not None:
        model.alert_rate = _checked(alert_rate)
    return Detector(model)


def _checked(alert_rate: float) -> float:
    if not 0 < alert_rate < 1:
        raise RingfenceError(f"alert_rate is a share between 0 and 1, not {alert_rate}")
    return alert_rate


def _is_frame(rows: Rows) -> bool:
    return hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns")


def _table(frame: Rows) -> Table:
    return Table(frame_grid(frame), Columns(), warnings.warn)


def _matrix(rows: Rows, layout: Layout) -> Matrix:
    if _is_frame(rows):
        return np.concatenate([_no_rows(layout), *_table(rows).matrices(layout)])
    matrix = _numbers(rows)
    if not matrix.size:
        return _no_rows(layout)
    if matrix.shape[1] != layout.width:
        found = matrix.shape[1]
        raise RingfenceError(f"the rows have {found} features and the model reads {layout.width}")
    return matrix


def _no_rows(layout: Layout) -> Matrix:
    return np.empty((0, layout.width), np.float32)


def _numbers(rows: Rows) -> Matrix:
    """One vector is one row, and images are flattened."""
    try:
        array = as_float32(rows)
    except (TypeError, ValueError) as error:
        raise RingfenceError(f"rows must be numbers, all of one width: {error}") from None
    if array.ndim <= 2:
        return array if array.ndim == 2 else array.reshape(1, -1)
    return array.reshape(len(array), math.prod(array.shape[1:]))
