"""Says why an entity is in the queue, in the user's units. A reason never names an entity."""

from collections.abc import Mapping

import numpy as np

from ringfence_cases.signals import Signals
from ringfence_core.detector.model import Model
from ringfence_core.sample import Integers
from ringfence_schemas.batch import Matrix
from ringfence_schemas.messages import CaseKind, Feature, Reason
from ringfence_schemas.text import feature_name, format_number

# More features say more, and make a longer sentence.
SHOWN_FEATURES = 3
# A feature with a smaller share of the error is not worth naming.
MIN_SHARE = 0.03
# From this tail score on, a signal is the reason even if the entity also resembles confirmed ones.
STRONG = 2
# An entity is compared with at most this many confirmed ones. More find a nearer one, more slowly.
MAX_COMPARED = 2000


class Reasons:
    def __init__(self, signals: Signals, model: Model) -> None:
        self._signals, self._model, self._profiles = signals, model, signals.profiles
        self._layout = layout = signals.profiles.layout
        self._features = layout.features
        self._typical = [
            _typical(column, is_share=place >= layout.numbers) + layout.offsets[place]
            for place, column in enumerate(self._profiles.sample.T)
        ]
        self.shared = [self._shared(members) for members in signals.farms]
        """For each farm, the features in which its members are most alike, with their medians."""

    def of(self, numbers: list[int], confirmed: Integers) -> list[tuple[CaseKind, str]]:
        """`confirmed` holds the entities that analysts have judged anomalous."""
        signals, reasons = self._signals, list[tuple[CaseKind, str]]()
        farms = signals.farm_of[confirmed]
        confirmed_in_farm = np.bincount(farms[farms >= 0], minlength=len(signals.farms))
        compared = confirmed[:: 1 + len(confirmed) // MAX_COMPARED]
        unusual: dict[int, int] = {}
        for number in numbers:
            farm, others = signals.farm_of[number], compared[compared != number]
            if farm >= 0:
                reasons.append(("farm", self._farm(farm, confirmed_in_farm[farm])))
            elif signals.changed[number] >= max(
                signals.unusual[number], STRONG * bool(len(others))
            ):
                reasons.append(("changed", self._changed(number)))
            elif signals.crowded[number] and signals.unusual[number] < STRONG:
                twins = signals.neighbours.indexes[number, :1].astype(np.int64)
                reasons.append(
                    ("farm", self._like("Nearly the same as a few others", number, twins))
                )
            elif signals.unusual[number] < STRONG and len(others):
                reasons.append(("similar", self._like("Like a confirmed case", number, others)))
            else:
                unusual[len(reasons)] = number
                reasons.append(("unusual", ""))
        # The model explains all its rows at once, which is far quicker than one by one.
        rows, segments = (
            self._profiles.means[[*unusual.values()]],
            self._profiles.segments(unusual.values()),
        )
        explained = self._model.explain(rows, segments=segments) if unusual else []
        for place, deviations in zip(unusual, explained, strict=True):
            reasons[place] = "unusual", self._unusual(unusual[place], deviations)
        return reasons

    def describe(self, values: Mapping[Feature, float]) -> str:
        """Give each value beside the population's."""
        places = map(self._features.index, values)
        return ", ".join(
            f"{self._fact(place, value)} (typical {self._shown(place, self._typical[place])})"
            for place, value in zip(places, values.values(), strict=True)
        )

    def _fact(self, place: int, value: float) -> str:
        if place < self._layout.numbers:
            return _fact(self._features[place], value)
        spans = zip(self._layout.categories, self._layout.spans, strict=True)
        category, span = next(pair for pair in spans if place < pair[1].stop)
        fact = _fact(category.name, category.values[place - span.start])
        return f"{fact} in {self._shown(place, value)} of events"

    def _shown(self, place: int, value: float) -> str:
        return format_number(value) if place < self._layout.numbers else f"{value:.0%}"

    def _unusual(self, number: int, deviations: list[Reason]) -> str:
        facts = (
            f"{_fact(each.feature, each.observed)} (expected {format_number(each.expected)})"
            for each in deviations[:SHOWN_FEATURES]
            if each is deviations[0] or each.share >= MIN_SHARE
        )
        events = self._profiles.events[number]
        lead = f"Unusual over {events:,} events" if events > 1 else "Unusual"
        return f"{lead}: {', '.join(facts)}"

    def _farm(self, farm: int, confirmed: int) -> str:
        known = f", {confirmed:,} of them confirmed" if confirmed else ""
        size = len(self._signals.farms[farm])
        return f"One of {size:,} alike{known}: {self.describe(self.shared[farm])}"

    def _changed(self, number: int) -> str:
        place = int(self._signals.own_past.telling[number])
        cell = np.s_[number : number + 1, place : place + 1]
        recent = self._profiles.recent[cell]
        before = self._profiles.overall[cell].without(recent).mean.item()
        offset = self._layout.offsets[place]
        now = self._fact(place, recent.mean.item() + offset)
        return f"Unlike its own past: {now} (it was {self._shown(place, before + offset)})"

    def _like(self, lead: str, number: int, others: Integers) -> str:
        points = self._signals.points
        other = others[np.square(points[others] - points[number]).sum(axis=1).argmin()]
        shared = self._shared(np.array([number, other]), values_of=np.array([number]))
        return f"{lead}: {self.describe(shared)}"

    def _shared(self, group: Integers, values_of: Integers | None = None) -> dict[Feature, float]:
        points = self._signals.points[group]
        # A feature tells most if the group agrees in it, and differs from everybody else.
        telling = np.abs(points.mean(axis=0)) / (points.std(axis=0) + 0.1)
        values = self._profiles.means[group if values_of is None else values_of]
        return {
            self._features[place]: median + self._layout.offsets.item(place)
            for place in np.argsort(-telling)[:SHOWN_FEATURES].tolist()
            if (median := _median(values[:, place])) is not None
        }


def _fact(feature: Feature, value: float | str | None) -> str:
    return f"{feature_name(feature)} is {'missing' if value is None else format_number(value)}"


def _median(values: Matrix) -> float | None:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else None


def _typical(values: Matrix, *, is_share: bool) -> float:
    known = values[~np.isnan(values)]
    return float((np.mean if is_share else np.median)(known)) if len(known) else 0
