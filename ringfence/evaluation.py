"""Measures how well scores separate labelled anomalies, and fits baselines to compare with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.errors import RingfenceError

Numbers = NDArray[Any]
# More training rows help the baselines, but the one-class SVM's time grows at least quadratically.
BASELINE_ROWS = 10_000
UNNAMED_WARNING = (
    "Some anomalies in training named no entity. If their entities have other events in this file,"
    " recall is too high."
)


@dataclass(frozen=True)
class Ranking:
    """The cumulative true and false positives at each distinct score, from highest to lowest."""

    thresholds: Numbers
    caught: Numbers
    false_alerts: Numbers

    @classmethod
    def of(cls, labels: Mask, scores: Numbers) -> Self:
        if labels.all() or not labels.any():
            raise RingfenceError("the labels must hold both anomalies (1) and normal events (0)")
        order = np.argsort(-scores, kind="stable")
        last_of_tie = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        caught = np.cumsum(labels[order])[last_of_tie]
        return cls(scores[order][last_of_tie], caught, last_of_tie + 1 - caught)

    @property
    def recall(self) -> Numbers:
        return np.asarray(self.caught / self.caught[-1])

    @property
    def precision(self) -> Numbers:
        return np.asarray(self.caught / (self.caught + self.false_alerts))

    @property
    def auroc(self) -> float:
        false_rate = self.false_alerts / self.false_alerts[-1]
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, false_rate)))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def baselines(training: Matrix, seed: int = 0) -> Iterator[tuple[str, Callable[[Matrix], Numbers]]]:
    """Fit each classical detector with its defaults, and yield its name and scoring function."""
    try:
        from pyod.models.iforest import IForest
        from pyod.models.knn import KNN
        from pyod.models.ocsvm import OCSVM
        from sklearn.covariance import EmpiricalCovariance
    except ImportError:
        raise RingfenceError.missing_extra("--baselines", "baselines") from None
    prepare = standardiser(training)
    rows = prepare(training[:BASELINE_ROWS])
    fitters = {
        "kNN": lambda: KNN().fit(rows).decision_function,
        "Isolation forest": lambda: IForest(random_state=seed).fit(rows).decision_function,
        "One-class SVM": lambda: OCSVM().fit(rows).decision_function,
        "Mahalanobis": lambda: EmpiricalCovariance().fit(rows).mahalanobis,
    }
    for name, fit in fitters.items():
        yield name, _compose(prepare, fit())  # type: ignore[no-untyped-call]


def standardiser(training: Matrix) -> Callable[[Matrix], Numbers]:
    """Return a function that standardises rows. It replaces NaN and infinity for the baselines."""
    finite = np.ma.masked_invalid(training.astype(np.float64))
    mean, spread = finite.mean(axis=0).filled(0), finite.std(axis=0).filled(0)
    return lambda rows: np.nan_to_num((rows - mean) / np.where(spread, spread, 1)).clip(-1e9, 1e9)


def _compose(
    prepare: Callable[[Matrix], Numbers], score: Callable[[Numbers], Numbers]
) -> Callable[[Matrix], Numbers]:
    return lambda rows: score(prepare(rows))
