"""Scores how unlike its own past an entity's recent behaviour is, as after a sale or a theft.

For each feature it asks which explains the recent mean better: this entity, as its past shows it,
or a stranger. With little past, the entity is itself nearly a stranger, and the answer is neither.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence_cases.moments import Moments
from ringfence_cases.profiles import Profiles
from ringfence_core.sample import Integers, Vector

# An entity's mean wanders from day to day by this share of the variance of its events. A larger
# share forgives more, however many events there are.
WANDER = 0.1
# An entity's variance is shrunk to the population's, as if by this many events. More steadies it
# for a short past, and fits entities that vary a lot less well.
PRIOR_EVENTS = 20
# Beyond this, one feature's evidence grows only as a logarithm. A higher bend lets a single
# heavy-tailed feature decide.
BEND = 4
# A feature with more skew than this, such as a count, is compared as a logarithm, from `KNEE` times
# its mean upwards. Higher values take more of a keen player's busy days for changes.
MAX_SKEW, KNEE = 1, 0.3


@dataclass(frozen=True)
class OwnPast:
    evidence: Vector
    """The log-likelihood ratio of a stranger, summed over the features. Above 0 means unlike."""
    telling: Integers
    """The feature that adds most to it."""

    @classmethod
    def of(cls, profiles: Profiles) -> Self:
        total, largest = np.zeros((2, len(profiles)))
        telling = np.zeros(len(profiles), np.int64)
        for place in range(profiles.layout.width):
            column = np.s_[:, place : place + 1]
            evidence = _evidence(profiles.overall[column], profiles.recent[column])
            telling[evidence > largest] = place
            total, largest = total + evidence, np.maximum(largest, evidence)
        return cls(total, telling)


def _evidence(overall: Moments, recent: Moments) -> Vector:
    """The evidence of one feature. It is 0 for an entity with less than one event in its past."""
    known = ((overall.weight - recent.weight >= 1) & (recent.weight >= 0.5))[:, 0]
    evidence = np.zeros(len(known))
    if known.sum() < 2:
        return evidence
    past, now = overall[known].without(recent[known]), recent[known]
    events, recent_events = past.weight[:, 0].astype(float), now.weight[:, 0]
    mean, recent_mean = past.mean[:, 0].astype(float), now.mean[:, 0].astype(float)
    variance = past.variance[:, 0].clip(min=0).astype(float)
    if np.mean((mean - mean.mean()) ** 3) > MAX_SKEW * mean.std() ** 3 > 0:
        knee = KNEE * np.abs(mean).mean()
        variance = np.log1p(variance / (mean**2 + knee**2))
        mean, recent_mean = np.arcsinh(mean / knee), np.arcsinh(recent_mean / knee)
    # What everybody does differently just now, as on a weekend, is no change.
    recent_mean -= np.median(recent_mean - mean)
    usual = np.average(variance, weights=events) + 1e-3 * mean.var()
    if not usual > 0:
        return evidence
    within = (events * variance + PRIOR_EVENTS * usual) / (events + PRIOR_EVENTS)
    between = max(mean.var() - usual * np.mean(1 / events), usual / 100)
    trust = between / (between + within / events)
    noise = within * (1 / recent_events + WANDER)
    expected = mean.mean() + trust * (mean - mean.mean())
    as_itself = _surprise(recent_mean - expected, noise + (1 - trust) * between)
    as_stranger = _surprise(recent_mean - mean.mean(), noise + between)
    evidence[known] = BEND * np.arcsinh((as_itself - as_stranger) / BEND)
    return evidence


def _surprise(error: Vector, variance: Vector) -> Vector:
    """The negative log-density of a normal distribution, less a constant."""
    return np.asarray((error**2 / variance + np.log(variance)) / 2)
