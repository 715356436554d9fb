"""Compares what models flag with the labels that none of them was trained with."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from ringfence.backtest.outcome import Outcome, Outcomes
from ringfence.evaluation import UNNAMED_WARNING, Numbers
from ringfence_cases.estimates import Estimates, estimate
from ringfence_schemas.batch import Mask
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Verdict


class Counts(NamedTuple):
    """What is flagged at one alert rate. Each entity or event is in one group."""

    caught: int
    seen: int
    false_alerts: int
    unexamined: int


@dataclass(frozen=True)
class Judgement:
    """One model against the labels: of entities with a ban list, and otherwise of events."""

    unit: Literal["entities", "events"]
    alert_rate: float
    score: Numbers
    """An entity has the score of its worst event."""
    unseen: Mask
    """The anomalies that no model was trained with."""
    seen: Mask
    """The other anomalies."""
    normal: Mask

    @property
    def anomalies(self) -> str:
        return "bans" if self.unit == "entities" else "anomalies"

    @property
    def recall(self) -> float | None:
        return self.counts().caught / int(self.unseen.sum()) if self.unseen.any() else None

    def counts(self, alert_rate: float | None = None) -> Counts:
        flagged = 10.0**-self.score < (alert_rate or self.alert_rate)
        groups = self.unseen, self.seen, self.normal, ~(self.unseen | self.seen | self.normal)
        return Counts(*(int((flagged & group).sum()) for group in groups))


@dataclass(frozen=True)
class Findings:
    """Both mappings are keyed by role. Each is empty if there is nothing to base it on."""

    judgements: dict[str, Judgement]
    estimates: dict[str, Estimates]
    warnings: list[str]

    @property
    def first(self) -> Judgement | None:
        return next(iter(self.judgements.values()), None)

    @property
    def why_no_recall(self) -> str | None:
        first = self.first
        if first and first.unseen.any():
            return None
        if not (first and first.seen.any()):
            return "it needs labelled anomalies: a label column or --banned"
        who = "one model or the other" if len(self.judgements) > 1 else "the model"
        return (
            f"{who} was trained with all the {first.anomalies} in the file"
            f" ({first.seen.sum():,}). Use later {first.anomalies}, or an earlier model"
        )


def judge(
    outcomes: Outcomes, banned: Collection[str] | None, verdicts: Mapping[str, Verdict]
) -> Findings:
    """Labels come from `banned` and the verdicts of normal, or else from the file."""
    learned = {entity for outcome in outcomes.values() for entity in outcome.learned}
    if banned is None:
        judgements = {
            role: _on_events(outcome, outcome.labels, learned)
            for role, outcome in outcomes.items()
            if outcome.labels is not None
        }
    else:
        cleared = {entity for entity, verdict in verdicts.items() if verdict.label == "normal"}
        judgements = _on_entities(outcomes, banned, cleared, learned)
    unnamed = any(outcome.model.seen.unnamed for outcome in outcomes.values())
    return Findings(
        judgements,
        _estimates(outcomes, verdicts, learned),
        [UNNAMED_WARNING] if unnamed and judgements else [],
    )


def _on_events(outcome: Outcome, labels: Mask, learned: set[str]) -> Judgement:
    seen = labels & _among(outcome.entities, learned)
    rate = outcome.model.alert_rate
    return Judgement("events", rate, outcome.score, labels & ~seen, seen, ~labels)


def _on_entities(
    outcomes: Outcomes, banned: Collection[str], cleared: set[str], learned: set[str]
) -> dict[str, Judgement]:
    # An entity that only one model can read counts for both, and the other model misses it.
    entities = list(dict.fromkeys(e for outcome in outcomes.values() for e in outcome.entities))
    is_banned = _among(entities, banned)
    if not is_banned.any():
        listed = f"starts with {next(iter(banned))!r}" if banned else "is empty"
        raise RingfenceError(
            f"the ban list matches nobody: it {listed}, and the file's first entity is"
            f" {entities[0]!r}. If that is from the wrong column, name the right one with --entity"
        )
    seen, normal = is_banned & _among(entities, learned), ~is_banned & _among(entities, cleared)
    places = {entity: place for place, entity in enumerate(entities)}
    judgements = {}
    for role, outcome in outcomes.items():
        worst, rate = np.zeros(len(entities), outcome.score.dtype), outcome.model.alert_rate
        np.maximum.at(worst, [places[entity] for entity in outcome.entities], outcome.score)
        judgements[role] = Judgement("entities", rate, worst, is_banned & ~seen, seen, normal)
    return judgements


def _estimates(
    outcomes: Outcomes, verdicts: Mapping[str, Verdict], learned: set[str]
) -> dict[str, Estimates]:
    # Picks that were found normal go too. Leaving out only the bots would bias the rest.
    used: set[str] = set()
    for outcome in outcomes.values():
        used.update(compress(verdicts, outcome.model.seen.with_any_label([*verdicts])))
    later = {entity: verdict for entity, verdict in verdicts.items() if entity not in used}
    if not any(verdict.chance for verdict in later.values()):
        return {}
    entities = {e for outcome in outcomes.values() for e in outcome.entities} - used - learned
    estimates = {}
    for role, outcome in outcomes.items():
        flagged = set(compress(outcome.entities, outcome.flagged))
        estimates[role] = estimate(later, {entity: entity in flagged for entity in entities})
    return {role: each for role, each in estimates.items() if each.picks}


def _among(entities: Iterable[str], group: Collection[str]) -> Mask:
    return np.array([entity in group for entity in entities], bool)
