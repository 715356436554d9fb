"""The Python API: fit, score and store, on arrays or data frames."""

import warnings
from collections.abc import Sequence
from os import PathLike

import numpy as np

from ringfence.rows import Rows, as_matrix, entities_of, layout_of
from ringfence_core.detector import DEFAULT_ALERT_RATE, DeviceName
from ringfence_core.detector.devices import choose_device
from ringfence_core.detector.model import Model, Scores
from ringfence_core.sample import entity_hashes
from ringfence_core.store.documents import Training
from ringfence_core.store.models import ModelStore
from ringfence_core.store.seen import Seen
from ringfence_schemas.batch import Matrix, mostly_missing
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason
from ringfence_trainer import pipeline
from ringfence_trainer.fitting import Options

__all__ = ["Detector", "Scores", "fit", "load"]


class Detector:
    """A fitted model, which gives the same scores as a worker. Get one from `fit` or `load`.

    Example:
        >>> rows = np.random.default_rng(0).normal(size=(5000, 2))
        >>> detector = fit(rows, feature_names=["a", "b"])
        >>> detector.score([[0, 0], [0, 50]]).anomaly.tolist()
        [False, True]
        >>> detector.explain([0, 50])[0][0].feature
        'b'
        >>> bool(abs(detector.reconstruct([0, 50])[0, 1]) < 5)
        True
        >>> detector.embed([0, 50]).shape
        (1, 96)
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def version(self) -> str | None:
        """The model's name in a store, or None if it was never saved."""
        return self.model.version or None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The features in the order that arrays must follow, or None if they have no names."""
        return self.model.layout.names

    @property
    def alert_rate(self) -> float:
        """The share of normal rows that `score` flags."""
        return self.model.alert_rate

    def score(self, rows: Rows) -> Scores:
        """Score how unusual each row is.

        Args:
            rows: One row or many. A frame's columns are matched to the features by name.

        Returns:
            The arrays `score`, `p_value`, `anomaly`, `autoencoder` and `svdd`. A row that lacks
            over half of its values cannot be judged: its numbers are NaN, with a warning.
        """
        matrix = as_matrix(rows, self.model.layout)
        scores = self.model.score(matrix)
        if (unreadable := mostly_missing(matrix)).any():
            message = f"{unreadable.sum():,} rows lack most of their values, and score as NaN"
            warnings.warn(message, stacklevel=2)
            for column in (scores.score, scores.p_value, scores.autoencoder, scores.svdd):
                if column is not None:
                    column[unreadable] = np.nan
            scores.anomaly[unreadable] = False
        return scores

    def embed(self, rows: Rows) -> Matrix:
        """Return each row's code, which is the encoder's output.

        Args:
            rows: As for `score`.
        """
        return self.model.embed(as_matrix(rows, self.model.layout))

    def reconstruct(self, rows: Rows) -> Matrix:
        """Return the values that the model expected for each row, in the rows' own units.

        Args:
            rows: As for `score`.
        """
        return self.model.expected(as_matrix(rows, self.model.layout))

    def explain(self, rows: Rows) -> list[list[Reason]]:
        """Find the features that add most to each row's score.

        Args:
            rows: As for `score`.

        Returns:
            Up to five reasons for each row, with `feature`, `observed`, `expected` and `share`.
        """
        return self.model.explain(as_matrix(rows, self.model.layout))

    def save(self, store: str | PathLike[str]) -> str:
        """Make this the store's current model, without the gate's checks. Workers then serve it.

        Args:
            store: A folder, which is created if necessary, or a URL such as `s3://bucket/game`.

        Returns:
            The new version's name.
        """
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
    entities: Sequence[str | int] | None = None,
    preset: str = "default",
    alert_rate: float = DEFAULT_ALERT_RATE,
    device: DeviceName = "auto",
) -> Detector:
    """Fit a detector to rows that are mostly normal.

    Args:
        rows: At least 20 rows, as a matrix, a list of rows, or a pandas or polars frame. NaN and
            None are missing values.
        known_anomalies: Rows that are known to be bad. The detector also flags rows like these.
        feature_names: A name for each column. For a frame, these choose the columns to use.
        shape: Give (channels, height, width) or (height, width) if the rows are images.
        seed: On one machine, the same rows and seed give the same model.
        entities: The account behind each row, if accounts have several rows. By default, this is a
            frame's entity column, such as `player`. Without one, each row is a separate entity.
        preset: The networks and how they are trained. docs/models.md lists the presets.
        alert_rate: The share of normal rows to flag, between 0 and 1.
        device: "cpu", "cuda" or "mps". "auto" takes a CUDA GPU if there is one.

    Raises:
        RingfenceError: The rows cannot be read, or are too few or too alike to learn from.

    Example:
        >>> rows = np.random.default_rng(0).lognormal([1, 6], 0.3, (5000, 2))
        >>> detector = fit(rows, feature_names=["hours", "gold"], alert_rate=0.01)
        >>> detector.score([[3, 400], [23, 90_000]]).anomaly.tolist()
        [False, True]
    """
    layout = layout_of(rows) if feature_names is None else Layout.named([*map(str, feature_names)])
    options = Options(preset, shape, seed, _checked(alert_rate), choose_device(device))
    known = None if known_anomalies is None else as_matrix(known_anomalies, layout)
    matrix = as_matrix(rows, layout)
    if entities is None:
        entities = entities_of(rows, layout)
    if entities is not None and len(entities) != len(matrix):
        raise RingfenceError(f"{len(entities):,} entities were given for {len(matrix):,} rows")
    codes = None if entities is None else entity_hashes(entities)
    model = pipeline.fit(matrix, layout, options, known, codes)
    model.seen = Seen.of(known, entities_of(known_anomalies, layout))
    return Detector(model.to(device))


def load(
    store: str | PathLike[str] = "models",
    version: str | None = None,
    *,
    alert_rate: float | None = None,
    device: DeviceName = "auto",
) -> Detector:
    """Load a detector that `save` or `ringfence train` stored.

    Args:
        store: The store's folder or URL.
        version: A name that `ringfence models` lists. By default, the current version.
        alert_rate: The share of normal rows to flag. By default, the rate it was trained with.
        device: As for `fit`.

    Raises:
        RingfenceError: The store cannot be read, or the version is absent or damaged.

    Example:
        >>> version = fit(np.random.default_rng(0).normal(size=(5000, 2))).save("models")
        >>> load("models", alert_rate=0.01).version == version
        True
    """
    source = ModelStore(store)
    model = source.load(version).to(device)
    # If this detector is saved elsewhere, the next refit there needs the reference.
    model.reference = source.reference(model.version)
    model.seen = source.seen(model.version)
    if alert_rate is not None:
        model.alert_rate = _checked(alert_rate)
    return Detector(model)


def _checked(alert_rate: float) -> float:
    if not 0 < alert_rate < 1:
        raise RingfenceError(f"alert_rate is a share between 0 and 1, not {alert_rate}")
    return alert_rate
