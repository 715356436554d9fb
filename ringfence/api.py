"""The Python API: fit, score and store, on arrays or data frames."""

import warnings
from collections.abc import Sequence
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from ringfence.rows import TIMES, Rows, identifiers, read, survey
from ringfence_core.detector import DEFAULT_ALERT_RATE, DeviceName
from ringfence_core.detector.devices import choose_device
from ringfence_core.detector.model import Model, Scores
from ringfence_core.sample import Sample, entity_hashes
from ringfence_core.store.documents import Training
from ringfence_core.store.models import ModelStore
from ringfence_core.store.seen import Seen
from ringfence_schemas.batch import Matrix, mostly_missing
from ringfence_schemas.errors import RingfenceError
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
        """The numbers in the order that arrays must follow, then any categories. Or else None."""
        return self.model.layout.fields or None

    @property
    def alert_rate(self) -> float:
        """The share of normal rows that `score` flags."""
        return self.model.alert_rate

    def score(self, rows: Rows) -> Scores:
        """Score how unusual each row is.

        Args:
            rows: One row or many. Frames, dicts and labelled rows are matched by name.

        Returns:
            The arrays `score`, `p_value`, `anomaly`, `autoencoder` and `svdd`. A row that lacks
            over half of its values cannot be judged: its numbers are NaN, with a warning.
        """
        events = read(rows, self.model.layout)
        scores = self.model.score(events.features, segments=events.segment_hashes)
        if (unreadable := mostly_missing(events.features, self.model.layout)).any():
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
        events = read(rows, self.model.layout)
        return self.model.embed(events.features, events.segment_hashes)

    def reconstruct(self, rows: Rows) -> NDArray[np.floating]:
        """Return the numbers that the model expected for each row, in the rows' own units.

        Args:
            rows: As for `score`.
        """
        layout = self.model.layout
        events = read(rows, layout)
        expected = self.model.expected(events.features, events.segment_hashes)
        return (expected + layout.offsets if layout.origins else expected)[:, : layout.numbers]

    def explain(self, rows: Rows) -> list[list[Reason]]:
        """Find the features that add most to each row's score.

        Args:
            rows: As for `score`.

        Returns:
            Up to five reasons for each row, with `feature`, `observed`, `expected` and `share`.
        """
        events = read(rows, self.model.layout)
        return self.model.explain(events.features, None, events.segment_hashes, events.texts)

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
    segment_by: str | Sequence[str] = (),
    preset: str = "default",
    alert_rate: float = DEFAULT_ALERT_RATE,
    device: DeviceName = "auto",
) -> Detector:
    """Fit a detector to rows that are mostly normal.

    Args:
        rows: At least 20 rows, as a matrix, one column, a list of rows or dicts, or a pandas or
            polars frame. NaN and None are missing values. Text in a frame or dicts is a category.
        known_anomalies: Rows that are known to be bad. The detector also flags rows like these.
        feature_names: A name for each column. For a frame, these choose the columns to use.
        shape: Give (channels, height, width) or (height, width) if the rows are images.
        seed: On one machine, the same rows and seed give the same model.
        entities: The account behind each row, if accounts have several rows. By default, this is a
            frame's entity column, such as `player`. Without one, each row is a separate entity.
        segment_by: The columns that name a row's segment. Each row is judged against its own.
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
    options = Options(preset, shape, seed, _checked(alert_rate), choose_device(device))
    names = None if feature_names is None else [*map(str, feature_names)]
    layout, events = survey(rows, names, segment_by)
    count, known, senders = len(events.features), None, None
    if known_anomalies is not None:
        if count != layout.width and _are_labels(known_anomalies, count):
            raise RingfenceError(
                "fit takes no labels: give the normal rows, and the bad rows as known_anomalies"
            )
        bad = read(known_anomalies, layout, skipped=TIMES)
        known, senders = Sample.of_rows(bad.features, segments=bad.segment_hashes), bad.entities
    entities = events.entities if entities is None else entities
    codes = None if entities is None else entity_hashes(identifiers(entities, count))
    model = pipeline.fit(events.features, layout, options, known, codes, events.segment_hashes)
    model.seen = Seen.of(known.features if known else None, senders)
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


def _are_labels(given: Rows, count: int) -> bool:
    """Whether this is the `y` of scikit-learn's `fit(X, y)`."""
    is_long_enough = not hasattr(given, "toarray") and len(given) == count
    return is_long_enough and not hasattr(given, "columns") and np.isscalar(next(iter(given)))


def _checked(alert_rate: float) -> float:
    if not 0 < alert_rate < 1:
        raise RingfenceError(f"alert_rate is a share between 0 and 1, not {alert_rate}")
    return alert_rate
