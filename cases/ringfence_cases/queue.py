"""The queue of entities that an analyst should look at."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle, islice

import numpy as np

from ringfence_cases.farms import Farm, find_groups, is_crowded
from ringfence_cases.neighbours import NEIGHBOURS, Neighbours
from ringfence_cases.profiles import Profiles, ranked
from ringfence_cases.unusualness import unusualness
from ringfence_core.detector.calibration import Vector
from ringfence_core.learner import learned_risk
from ringfence_core.sample import Integers
from ringfence_schemas.batch import Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier

VERDICTS = ("anomalous", "normal", "undecided")
# One pick in this many explores. More exploring finds more kinds of bot, and fewer bots today.
EXPLORE_EVERY = 4
# So many picks in a row are kept apart, so that one farm does not fill a batch.
SPREAD_PICKS = 15
# An entity gives way only to one that has at least this share of its risk.
SPREAD_RISK = 0.6
# Before any verdict, a farm's member ranks like an entity of this unusualness. It is high, because
# lone outliers also have turns of their own.
FARM_UNUSUALNESS = 4
# The weight that the ranking before any verdict keeps. It mostly breaks the learner's ties.
PRIOR_WEIGHT = 0.005
SHARED_FEATURES = 3


class Queue:
    """Ranks entities by risk, and learns from each verdict. `ringfence.triage` makes one."""

    def __init__(self, profiles: Profiles, layout: Layout, seed: int = 0) -> None:
        self._profiles, self._layout, self._seed = profiles, layout, seed
        self._numbers = {entity: number for number, entity in enumerate(profiles.entities)}
        self._points = ranked(profiles.means)
        self._neighbours = Neighbours.of(self._points, seed)
        self._unusualness = unusualness(profiles, self._neighbours, seed)
        self._prior = self._risk_before_verdicts()
        self._inputs = self._learner_inputs()
        self._verdicts = np.full(len(profiles), "undecided")
        self._risk = self._prior

    def next(self, count: int = 20) -> list[Identifier]:
        """Return undecided entities in the order to look at them. Asking changes nothing.

        Every fourth one is not the riskiest. It is a lone outlier until the first bad entity is
        confirmed, and from then on it is drawn at random, in proportion to risk.

        Args:
            count: How many to return, at most.
        """
        return [self._profiles.entities[number] for number in islice(self._picks(), count)]

    def decide(self, verdicts: Mapping[Identifier, str]) -> None:
        """Give verdicts, and rank the other entities again.

        Args:
            verdicts: For each entity "anomalous", "normal", or "undecided" to take a verdict back.
        """
        if unknown := set(verdicts.values()) - set(VERDICTS):
            raise RingfenceError(f"{unknown.pop()!r} is not one of {', '.join(VERDICTS)}")
        self._verdicts[self._numbers_of(verdicts)] = list(verdicts.values())
        is_bad, is_normal = self._verdicts == "anomalous", self._verdicts == "normal"
        if is_bad.any():
            learned = learned_risk(self._inputs, is_bad, is_normal, self._rng())
            self._risk = (learned + PRIOR_WEIGHT * self._prior) / (1 + PRIOR_WEIGHT)
        else:
            # The neighbours of a cleared entity are probably honest look-alikes.
            cleared_neighbours = is_normal[self._neighbours.indexes].sum(axis=1)
            self._risk = self._prior / (1 + cleared_neighbours)

    def risk(self, entities: Iterable[Identifier]) -> Vector:
        """Return a number from 0 to 1 for each entity. Higher is worse. It is not a probability.

        Args:
            entities: Any entities of the rows. One with a verdict has the risk 0 or 1.
        """
        return self._risk_with_verdicts()[self._numbers_of(entities)]

    def farms(self) -> list[Farm]:
        """Return the groups of entities that are more alike than people are, riskiest first."""
        risk = self._risk_with_verdicts()
        farms = [self._farm(members, risk) for members in find_groups(self._neighbours)]
        return sorted(farms, key=lambda farm: -farm.risk)

    def similar(self, entity: Identifier, count: int = 20) -> list[Identifier]:
        """Return the other entities that behave most like this one, nearest first.

        Args:
            entity: Any entity of the rows.
            count: How many to return, at most.
        """
        (number,) = self._numbers_of([entity])
        order = np.argsort(np.square(self._points - self._points[number]).sum(axis=1))
        return [self._profiles.entities[other] for other in order[order != number][:count]]

    def _risk_before_verdicts(self) -> Vector:
        as_farm = FARM_UNUSUALNESS + np.log10(self._neighbours.crowding()) / 10
        score = np.maximum(self._unusualness, is_crowded(self._neighbours) * as_farm)
        return np.asarray(score / score.max())

    def _learner_inputs(self) -> Matrix:
        profiles, neighbours = self._profiles, self._neighbours
        crowding = [np.log(neighbours.crowding(nth)) for nth in (1, 5, NEIGHBOURS)]
        scores = ranked(profiles.mean_scores[:, None])
        columns = [self._points, *crowding, neighbours.reach, self._unusualness, scores]
        if profiles.events.max() > 1:
            columns += [ranked(profiles.deviations), np.log(profiles.events)]
        return np.column_stack(columns).astype(np.float32)

    def _picks(self) -> Iterator[int]:
        undecided = np.flatnonzero(self._verdicts == "undecided")
        if (self._verdicts == "anomalous").any():
            # Sorting by this draws without replacement, in proportion to risk.
            other_order = np.log(self._risk + 1e-12) + self._rng().gumbel(size=len(self._risk))
        else:
            other_order = self._unusualness
        riskiest, others = (
            undecided[np.argsort(-order[undecided], kind="stable")].tolist()
            for order in (self._risk, other_order)
        )
        turns = cycle([*[self._spread(riskiest)] * (EXPLORE_EVERY - 1), iter(others)])
        picked: set[int] = set()
        while len(picked) < len(undecided):
            number = next(each for each in next(turns) if each not in picked)
            picked.add(number)
            yield number

    def _spread(self, waiting: list[int]) -> Iterator[int]:
        """Keep the order, but put an entity off while a neighbour of it was just picked."""
        while waiting:
            picks: list[int] = []
            near: set[int] = set()
            for number in waiting:
                if self._risk[number] < SPREAD_RISK * self._risk[waiting[0]]:
                    break
                if number not in near:
                    picks.append(number)
                    near.update(self._neighbours.indexes[number].tolist())
                    if len(picks) == SPREAD_PICKS:
                        break
            yield from picks
            for number in picks:
                waiting.remove(number)

    def _farm(self, members: Integers, risk: Vector) -> Farm:
        members = members[np.argsort(-risk[members], kind="stable")]
        points = self._points[members]
        # A feature tells most if the members agree in it, and differ from everybody else.
        telling = np.abs(points.mean(axis=0)) / (points.std(axis=0) + 0.1)
        shared = {
            self._layout.features[place]: float(np.nanmedian(self._profiles.means[members, place]))
            for place in np.argsort(-telling)[:SHARED_FEATURES].tolist()
            if not np.isnan(self._profiles.means[members, place]).all()
        }
        entities = [self._profiles.entities[number] for number in members]
        return Farm(entities, float(risk[members].mean()), shared)

    def _risk_with_verdicts(self) -> Vector:
        return np.where(self._verdicts == "undecided", self._risk, self._verdicts == "anomalous")

    def _numbers_of(self, entities: Iterable[Identifier]) -> list[int]:
        try:
            return [self._numbers[entity] for entity in entities]
        except KeyError as error:
            raise RingfenceError(f"the entity {error.args[0]!r} is not among the rows") from None

    def _rng(self) -> np.random.Generator:
        """The same verdicts always give the same queue."""
        return np.random.default_rng([self._seed, int((self._verdicts != "undecided").sum())])
