"""The queue of entities that an analyst should look at."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import islice
from typing import Any

import numpy as np

from ringfence_cases.bar import over_bar
from ringfence_cases.picks import Pick, picks
from ringfence_cases.profiles import Profiles
from ringfence_cases.reasons import STRONG, Reasons
from ringfence_cases.signals import Signals
from ringfence_core.detector.model import Model
from ringfence_core.learner import learned_risk
from ringfence_core.resemblance import resembles
from ringfence_core.sample import Vector
from ringfence_core.verdicts.ledger import example_rows
from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Case, Farm, Identifier, Verdict
from ringfence_schemas.values import as_text

UNDECIDED, NORMAL, ANOMALOUS = range(3)
LABELS = {"anomalous": ANOMALOUS, "normal": NORMAL, "undecided": UNDECIDED}
MIN_ENTITIES = 20
# The weight that the ranking before any verdict keeps. It mostly breaks the learner's ties.
PRIOR_WEIGHT = 0.005
# Before any bad entity is known, a cleared member of a farm counts as so many cleared neighbours
# for the other members. More sends honest look-alikes further down, and mixed farms too.
CLEARED_MEMBER = 3
# The learner reads so many of the newest verdicts, those of ban lists last. More teach it of
# older kinds of bot, and make each verdict take longer to reorder the queue.
MAX_TEACHING = 10_000


class TooFewEntitiesError(RingfenceError):
    def __init__(self, count: int) -> None:
        super().__init__(f"{count} entities are too few to rank: {MIN_ENTITIES} are needed")


class Queue:
    """Ranks entities by risk, and learns from each verdict. `ringfence.triage` makes one."""

    def __init__(
        self,
        profiles: Profiles,
        model: Model,
        seed: int = 0,
        earlier_farms: Mapping[str, str] | None = None,
    ) -> None:
        if len(profiles) < MIN_ENTITIES:
            raise TooFewEntitiesError(len(profiles))
        self.profiles, self.model, self._seed = profiles, model, seed
        self.signals = Signals(profiles, _comparable(profiles, model), seed, earlier_farms or {})
        self._reasons = Reasons(self.signals, model)
        self._numbers = {str(entity): number for number, entity in enumerate(profiles.entities)}
        self._verdicts = np.full(len(profiles), UNDECIDED, np.int8)
        self._waiting = np.ones(len(profiles), bool)
        self._risk = self.signals.prior
        self._present = np.ones(len(profiles), bool)

    def __contains__(self, entity: Identifier) -> bool:
        return str(entity) in self._numbers and bool(self._present[self._numbers[str(entity)]])

    def next(self, count: int = 20) -> list[Identifier]:
        """Return undecided entities in the order to look at them. Asking changes nothing.

        Most are the riskiest. The others explore, or come from where no verdict is yet.

        Args:
            count: How many to return, at most.
        """
        return [self.profiles.entities[pick.number] for pick in self._picks(count)]

    def cases(self, count: int = 20) -> list[Case]:
        """Like `next`, but with each entity's `risk`, `reason`, `farm` and number of `events`.

        Args:
            count: How many to return, at most.
        """
        return self._cases(self._picks(count))

    def explain(self, entities: Iterable[Identifier]) -> list[Case]:
        """Like `cases`, for entities of your choice.

        Args:
            entities: Any entities of the rows.
        """
        return self._cases(list(map(Pick, self.numbers_of(entities))))

    def decide(self, verdicts: Mapping[Identifier, str]) -> None:
        """Give verdicts, and rank the other entities again.

        Args:
            verdicts: For each entity "anomalous", "normal", or "undecided" to take a verdict back.
        """
        if unknown := set(verdicts.values()) - set(LABELS):
            raise RingfenceError(f"{unknown.pop()!r} is not one of {', '.join(LABELS)}")
        numbers = self.numbers_of(verdicts)
        self._verdicts[numbers] = [LABELS[label] for label in verdicts.values()]
        self._waiting[numbers] = self._verdicts[numbers] == UNDECIDED
        self._learn()

    def with_verdicts(self, verdicts: Mapping[str, Verdict], cleared_since: int) -> "Queue":
        """A copy that has these verdicts alone. Those on entities that are not here are ignored.

        An entity that was cleared before `cleared_since` waits again, but its verdict still
        teaches. One that has relapsed is undecided.
        """
        labels, waiting = np.full_like(self._verdicts, UNDECIDED), self._present.copy()
        teaches, taught = np.ones_like(waiting), 0
        for entity, verdict in sorted(verdicts.items(), key=lambda v: (v[1].listed, -v[1].time)):
            number = self._numbers.get(entity)
            if (
                number is not None
                and self._present[number]
                and not self._has_relapsed(number, verdict)
            ):
                labels[number] = LABELS[verdict.label]
                teaches[number] = (taught := taught + 1) <= MAX_TEACHING
                waiting[number] = verdict.has_expired(cleared_since)
        judged = copy(self)
        judged._verdicts, judged._waiting = labels, waiting
        judged._learn(teaches)
        return judged

    def without(self, entities: Iterable[Identifier]) -> "Queue":
        """A copy that shows these entities nowhere."""
        smaller = copy(self)
        smaller._present = self._present.copy()
        smaller._present[self.numbers_of(entities)] = False
        smaller._waiting = self._waiting & smaller._present
        return smaller

    def risk(self, entities: Iterable[Identifier]) -> Vector:
        """Return a number from 0 to 1 for each entity. Higher is worse. It is not a probability.

        Args:
            entities: Any entities of the rows. One with a verdict has the risk 0 or 1.
        """
        return self._risk_of(self.numbers_of(entities))

    def unlike_past(self, entities: Iterable[Identifier]) -> Vector:
        """Return the evidence that each entity has changed hands. Above 0 means unlike its past.

        Args:
            entities: Any entities of the rows. One with no past has 0.
        """
        return self.signals.own_past.evidence[self.numbers_of(entities)]

    def over_bar(self, rate: float = 0.01) -> list[Identifier]:
        """Return the undecided entities that deserve a case.

        Args:
            rate: The share of equally active, undecided entities to return.
        """
        numbers = over_bar(self.signals, self._risk, self._waiting, rate)
        return [self.profiles.entities[number] for number in numbers]

    def is_waiting(self, entity: Identifier) -> bool:
        """Whether the entity is in the queue."""
        return entity in self and bool(self._waiting[self._numbers[str(entity)]])

    def farms(self) -> list[Farm]:
        """Return the groups of entities that are more alike than people are, riskiest first."""
        risk, signals, farms = self._risk_of(slice(None)), self.signals, []
        for farm_id, members, shared in zip(
            signals.farm_ids, signals.farms, self._reasons.shared, strict=True
        ):
            by_risk = members[np.argsort(-risk[members], kind="stable")]
            riskiest_first = by_risk[self._present[by_risk]].tolist()
            farms.append(
                Farm(
                    farm_id,
                    [self.profiles.entities[number] for number in riskiest_first],
                    float(risk[members].mean()),
                    int(self._waiting[members].sum()),
                    shared,
                    self._reasons.describe(shared),
                )
            )
        return sorted(farms, key=lambda farm: -farm.risk)

    def similar(self, entity: Identifier, count: int = 20) -> list[Identifier]:
        """Return the other entities that behave most like this one, nearest first.

        Args:
            entity: Any entity of the rows.
            count: How many to return, at most.
        """
        (number,) = self.numbers_of([entity])
        nearest: Any = self.signals.neighbours.indexes[number]
        if count > self._present[nearest].sum():
            nearest = np.argsort(self.signals.distances_from(number), kind="stable")
        others = nearest[self._present[nearest] & (nearest != number)]
        return [self.profiles.entities[other] for other in others[:count]]

    def numbers_of(self, entities: Iterable[Identifier]) -> list[int]:
        try:
            return [self._numbers[as_text(entity) or ""] for entity in entities]
        except KeyError as error:
            raise RingfenceError(f"the entity {error.args[0]!r} is not among the rows") from None

    @property
    def _has_learned(self) -> bool:
        return bool((self._verdicts == ANOMALOUS).any())

    def _learn(self, teaches: Mask | bool = True) -> None:
        signals, is_normal = self.signals, self._verdicts == NORMAL
        if self._has_learned:
            is_bad = self._verdicts == ANOMALOUS
            # However old the last ban is, the learner needs one.
            is_bad = is_bad & teaches if (is_bad & teaches).any() else is_bad
            learned = learned_risk(signals.inputs, is_bad, is_normal & teaches, self._rng())
            self._risk = (learned + PRIOR_WEIGHT * signals.prior) / (1 + PRIOR_WEIGHT)
        else:
            # Those near a cleared entity are probably honest look-alikes.
            cleared = is_normal[signals.neighbours.indexes].sum(axis=1)
            for members in signals.farms:
                cleared[members] += CLEARED_MEMBER * is_normal[members].sum()
            self._risk = signals.prior / (1 + cleared)

    def _has_relapsed(self, number: int, verdict: Verdict) -> bool:
        """Whether a cleared entity is now suspect, and unlike it was when it was cleared."""
        if verdict.label != "normal" or self.profiles.last_times[number] <= verdict.time:
            return False
        *_, score = recent = self.profiles.recent.mean[number]
        if 10**-score >= self.model.alert_rate and self.signals.changed[number] < STRONG:
            return False
        examples = example_rows(verdict.examples, self.profiles.layout)
        return not resembles(self.model, recent[:-1], examples)

    def _picks(self, count: int) -> list[Pick]:
        order = picks(self.signals, self._risk, self._waiting, self._has_learned, self._rng())
        return list(islice(order, count))

    def _cases(self, chosen: Sequence[Pick]) -> list[Case]:
        profiles, signals = self.profiles, self.signals
        confirmed = np.flatnonzero(self._verdicts == ANOMALOUS)
        reasons = self._reasons.of([pick.number for pick in chosen], confirmed)
        return [
            Case(
                profiles.entities[number],
                float(self._risk_of(number)),
                kind,
                f"Exploring pick, drawn at random. {reason}" if chance else reason,
                signals.farm_ids[farm] if (farm := signals.farm_of[number]) >= 0 else None,
                int(profiles.events[number]),
                int(profiles.last_times[number]),
                profiles.context(number).segment,
                chance,
                profiles.context(number).fields,
            )
            for (number, chance), (kind, reason) in zip(chosen, reasons, strict=True)
        ]

    def _risk_of(self, numbers: int | list[int] | slice) -> Vector:
        is_bad = self._verdicts[numbers] == ANOMALOUS
        return np.where(self._waiting[numbers], self._risk[numbers], is_bad)

    def _rng(self) -> np.random.Generator:
        """The same verdicts always give the same queue."""
        return np.random.default_rng([self._seed, int(np.count_nonzero(self._verdicts))])


def _comparable(profiles: Profiles, model: Model) -> Matrix:
    """The entities' means, without the differences between their segments."""
    if not model.segments:
        return profiles.means
    return model.segments.standardised(profiles.means, profiles.segments(range(len(profiles))))
