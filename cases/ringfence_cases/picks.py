"""Puts the waiting entities in the order to look at them."""

from collections import deque
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from ringfence_cases.signals import Signals
from ringfence_core.sample import Vector
from ringfence_schemas.batch import Mask

# The turns of every twenty picks. R takes the riskiest entity, L the strongest lone suspect, E an
# exploring pick, and U a suspect with no verdict near it. More of the last three find more kinds
# of bot, and fewer bots today.
FIRST_TURNS, LATER_TURNS = "RRRLRRRLRRRLRRRLRRRU", "RRRERRERRRERRERRRERU"
# So many picks in a row are kept apart, so that one farm does not fill a batch.
SPREAD_PICKS = 15
# An entity gives way only to one that has at least this share of its risk.
SPREAD_RISK = 0.6
# It also gives way only to one within so many places. Looking further takes longer.
SPREAD_PLACES = 5000


class Pick(NamedTuple):
    number: int
    chance: float | None = None
    """For an exploring pick, the probability of this entity in one draw."""


def picks(
    signals: Signals,
    risk: Vector,
    waiting: Mask,
    has_learned: bool,
    rng: np.random.Generator,
) -> Iterator[Pick]:
    """Yield each waiting entity once. Exploring starts when the first bad entity is known."""
    lanes = {
        "R": _spread(signals, risk, _descending(risk, waiting)),
        "L": map(Pick, _descending(np.maximum(signals.unusual, signals.changed), waiting)),
        "E": _exploring(risk, waiting, rng),
        "U": _unexamined(signals, waiting, rng),
    }
    picked: set[int] = set()
    # The turns go on from the last verdict, or an analyst who takes one pick at a time would only
    # ever get the first turn.
    turns, first = cycle(LATER_TURNS if has_learned else FIRST_TURNS), int((~waiting).sum()) % 20
    for turn in islice(turns, first, first + int(waiting.sum())):
        fresh = (pick for lane in (turn, "R") for pick in lanes[lane] if pick.number not in picked)
        pick = next(fresh)
        picked.add(pick.number)
        yield pick


def _descending(values: Vector, among: Mask) -> Iterator[int]:
    numbers = np.flatnonzero(among)
    yield from numbers[np.argsort(-values[numbers], kind="stable")].tolist()


def _spread(signals: Signals, risk: Vector, riskiest_first: Iterator[int]) -> Iterator[Pick]:
    """Keep the order, but put an entity off while a neighbour of it was just picked."""
    line = deque(riskiest_first)
    while line:
        floor = SPREAD_RISK * risk[line[0]]
        batch: list[int] = []
        put_off: list[int] = []
        near: set[int] = set()
        while line and len(batch) < SPREAD_PICKS and len(put_off) < SPREAD_PLACES:
            if risk[line[0]] < floor:
                break
            number = line.popleft()
            if number in near:
                put_off.append(number)
            else:
                batch.append(number)
                near.update(signals.neighbours.indexes[number].tolist())
        line.extendleft(reversed(put_off))
        yield from map(Pick, batch)


def _exploring(risk: Vector, waiting: Mask, rng: np.random.Generator) -> Iterator[Pick]:
    weights = risk + 1e-12
    total = weights[waiting].sum()
    # Sorting by this draws without replacement, in proportion to risk.
    for number in _descending(np.log(weights) + rng.gumbel(size=len(risk)), waiting):
        yield Pick(number, min(float(weights[number] / total), 1))


def _unexamined(signals: Signals, waiting: Mask, rng: np.random.Generator) -> Iterator[Pick]:
    """The strongest of each signal in turn, or the learner would hide whatever is new to it."""
    far = waiting & waiting[signals.neighbours.indexes].all(axis=1)
    far &= ~np.isin(signals.farm_of, signals.farm_of[~waiting & (signals.farm_of >= 0)])
    strengths = rng.permutation([signals.crowded, signals.unusual, signals.changed])
    lanes = deque(_descending(each, far & (each > 1)) for each in strengths)
    farms: set[int] = set()
    while lanes:
        lane = lanes.popleft()
        number = next((each for each in lane if signals.farm_of[each] not in farms), None)
        if number is not None:
            farms |= {signals.farm_of[number]} - {-1}
            lanes.append(lane)
            yield Pick(number)
