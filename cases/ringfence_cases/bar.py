"""Chooses the entities that deserve a case."""

import numpy as np
from scipy.stats import rankdata

from ringfence_cases.signals import Signals
from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Mask

# A lone suspect or a farm's leader gets a case for about every so many of the riskiest entities.
# Without those turns, one large farm or the learner's old verdicts would take every case.
OTHER_TURNS = 4


def over_bar(signals: Signals, risk: Vector, waiting: Mask, rate: float) -> Integers:
    """In each band of activity, this share of the waiting entities, and at least one."""
    lone = np.maximum(signals.unusual, signals.changed) * (signals.farm_of < 0)
    leading = np.zeros(len(risk))
    for members in signals.farms:
        if waiting[members].all():
            leading[members[risk[members].argmax()]] = signals.crowded[members].max()
    chosen = [np.empty(0, np.int64)]
    for band in np.unique(signals.bands[waiting]):
        own = np.flatnonzero(waiting & (signals.bands == band))
        turns = rankdata(-risk[own], "ordinal").astype(float)
        for strength in (lone[own], leading[own]):
            own_turns = OTHER_TURNS * (rankdata(-strength, "ordinal") - 0.5)
            turns = np.where(strength > 0, np.minimum(turns, own_turns), turns)
        chosen.append(own[np.argsort(turns, kind="stable")[: max(int(rate * len(own)), 1)]])
    return np.concatenate(chosen)
