"""Sets an entity's or a farm's features beside the population's."""

import numpy as np
from msgspec import Struct

from ringfence_cases.profiles import Profiles
from ringfence_core.sample import Vector
from ringfence_schemas.batch import Matrix
from ringfence_schemas.messages import Feature

# More bins draw a finer picture, and a noisier one.
BINS = 48
# Of wider rows, only so many of the most telling features are compared.
MAX_FEATURES = 32


class Comparison(Struct):
    feature: Feature
    value: float | None
    """The entity's mean, or the farm's median."""
    typical: float
    percentile: float | None
    """The share of all entities that are below `recent`, or else below `value`."""
    edges: list[float]
    shares: list[float]
    """The population, as a histogram. Its bins widen if the feature is skewed."""
    recent: float | None = None
    past: float | None = None
    past_deviation: float | None = None
    members: list[float] = []


def of_entity(profiles: Profiles, number: int, first: int | None) -> list[Comparison]:
    """The most unusual features come first, after the one at the place `first`."""
    row = np.s_[number : number + 1]
    recent, overall = profiles.recent[row], profiles.overall[row]
    past, sample = overall.without(recent), profiles.sample
    with_past = (past.weight[0] >= 1) & (recent.weight[0] >= 0.5)
    percentiles = _percentiles(sample, np.where(with_past, recent.mean[0], overall.mean[0])[:-1])
    order = np.nan_to_num(np.abs(percentiles - 0.5))
    if first is not None:
        order[first] = 1
    found = []
    for place in np.argsort(-order, kind="stable")[:MAX_FEATURES].tolist():
        has_past = with_past[place]
        means = [e.mean[0, place] for e in ((overall, recent, past) if has_past else [overall])]
        marks = np.array(means) + profiles.layout.offsets[place : place + 1]
        found.append(_compared(profiles, place, sample, marks, percentiles[place]))
        found[-1].value = _number(marks[0])
        if has_past:
            found[-1].recent, found[-1].past = map(_number, marks[1:])
            found[-1].past_deviation = _number(np.sqrt(max(past.variance[0, place], 0)))
    return found


def of_farm(profiles: Profiles, numbers: list[int]) -> list[Comparison]:
    """The features in which the members are most alike, and most unlike others, come first."""
    members, sample = profiles.means[numbers], profiles.sample
    ordered = np.sort(members, axis=0)
    known = (~np.isnan(members)).sum(axis=0)
    quartiles = [np.take_along_axis(ordered, known[None] * n // 4, axis=0)[0] for n in (1, 2, 3)]
    low, middle, high = (_percentiles(sample, each) for each in quartiles)
    telling = np.nan_to_num(np.abs(middle - 0.5) / (high - low + 0.05))
    found = []
    for place in np.argsort(-telling, kind="stable")[:MAX_FEATURES].tolist():
        offset = profiles.layout.offsets[place]
        values = ordered[: known[place], place].astype(float) + offset
        found.append(_compared(profiles, place, sample, values, middle[place]))
        found[-1].value, found[-1].members = _number(quartiles[1][place] + offset), values.tolist()
    return found


def _percentiles(sample: Matrix, values: Matrix) -> Vector:
    lower = (sample < values).sum(axis=0) + (sample == values).sum(axis=0) / 2
    shares = lower / (~np.isnan(sample)).sum(axis=0).clip(min=1)
    return np.where(np.isnan(values), np.nan, shares)


def _compared(
    profiles: Profiles, place: int, sample: Matrix, marks: Vector, percentile: float
) -> Comparison:
    known = (
        sample[:, place][~np.isnan(sample[:, place])].astype(float) + profiles.layout.offsets[place]
    )
    low, typical, high = np.quantile(known, [0.002, 0.5, 0.998]) if len(known) else np.zeros(3)
    low, high = np.nanmin([low, *marks]), np.nanmax([high, *marks])
    # The axis is linear near the typical value, and logarithmic far from it.
    knee = (np.quantile(np.abs(known - typical), 0.75) if len(known) else 0) or high - low or 1
    ends = np.arcsinh((np.array([low, high]) - typical) / knee) + (
        [0, 0] if high > low else [-1, 1]
    )
    edges = typical + knee * np.sinh(np.linspace(ends[0], ends[1], BINS + 1))
    if high > low:
        edges[[0, -1]] = low, high
    shares = np.histogram(known.clip(edges[0], edges[-1]), edges)[0] / max(len(known), 1)
    feature = profiles.layout.features[place]
    return Comparison(
        feature, None, float(typical), _number(percentile), edges.tolist(), shares.tolist()
    )


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
