"""Chooses which fields may be features, for a topic's events and a table's columns alike."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ringfence_core.field_kinds import (
    ENTITY_WORDS,
    PREPOSITIONS,
    Kind,
    Values,
    judge,
    origin,
    rises,
    vocabulary,
    words,
)
from ringfence_core.role_checks import CHECKED_ROLES, suits_role
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Category, Layout
from ringfence_schemas.names import Roles, guess_roles, match_names, normalise_name
from ringfence_schemas.times import MIN_MILLISECONDS, as_time

DOUBTFUL = Kind.MAYBE_ID, Kind.MAYBE_CLOCK
EVENT_TIME_WORDS = {"unix", "epoch", "event"}


class Uses(NamedTuple):
    """The use of each field that its name, or the user, keeps from being a feature, by position."""

    certain: dict[int, str]
    guessed: dict[int, str]
    """Roles that the field's values may still contradict."""


def uses_by_name(names: Sequence[str], roles: Roles, current: Layout | None) -> Uses:
    """What the user says outranks the model, and the model outranks a guess."""

    def places(wanted: Sequence[str]) -> list[int]:
        return [place for name in wanted for place in match_names([name], names)[0]]

    guessed = {place: role for place, role in enumerate(guess_roles(names)) if role}
    uses = dict.fromkeys(places(roles.carry), "carried")
    for place in chain.from_iterable(match_names(current.fields if current else (), names)):
        guessed.pop(place, None)
        uses.pop(place, None)
    uses |= dict.fromkeys(places(roles.segment_by), "segment")
    for place in chain.from_iterable(match_names(roles.feature, names)):
        guessed.pop(place, None)
        uses.pop(place, None)
    uses |= dict.fromkeys(places(roles.ignore), "ignored")
    for role, name in roles.places.items():
        uses |= dict.fromkeys(places([name]), role)
    unchecked = {place: use for place, use in guessed.items() if use not in CHECKED_ROLES}
    uses = dict(sorted((unchecked | uses).items()))
    return Uses(uses, {place: role for place, role in guessed.items() if place not in uses})


def spelled_like(names: Sequence[str], current: Layout | None) -> list[str]:
    """The names, with the current model's spelling for those that it knows."""
    spelled, known = list(names), current.fields if current else ()
    for name, found in zip(known, match_names(known, names), strict=True):
        if len(found) == 1:
            spelled[found[0]] = name
    return spelled


class FieldChoice:
    def __init__(
        self,
        samples: Mapping[str, Values],
        guessed: Mapping[str, str],
        roles: Roles,
        found: Iterable[str],
        current: Layout | None,
    ) -> None:
        """`guessed` has the roles that some of the samples' names suggest.

        `found` has the roles that something else fills, such as a record's key.
        """
        self._current = current = current or Layout(1)
        self._known = {each.name: each.values for each in current.categories}
        self._forced = set(map(normalise_name, [*roles.feature, *current.fields]))
        guessed = {name: role for name, role in guessed.items() if name in samples}
        # Beside a date, a `time` of small numbers is a time of day, such as 134500.
        has_date = "date" in guessed.values()
        self.passed_over = {
            name: role
            for name, role in guessed.items()
            if suits_role(name, role, samples[name]) or (role == "time" and has_date)
        }
        """Why each field that is no feature is none."""
        found = {
            "time" if role == "date" else role for role in (*found, *self.passed_over.values())
        }
        if "entity" in guessed.values() and "entity" not in self.passed_over.values():
            samples = {name: dataclasses.replace(v, entities=None) for name, v in samples.items()}
        self._samples = {name: v for name, v in samples.items() if name not in self.passed_over}
        self.kinds = {name: self._kind(name, values) for name, values in self._samples.items()}
        others = [n for n, kind in self.kinds.items() if kind not in (Kind.NUMBER, Kind.CATEGORY)]
        self.passed_over |= {name: self.kinds[name].value for name in others}
        # A refit runs unattended, so there a doubtful new field is only passed over.
        if not current.names:
            self._ask_about_doubts()
        # Without this, a reader would guess the role again.
        self.roles = replace(roles, ignore=(*roles.ignore, *filter(guessed.__contains__, others)))
        for role, fits in (("entity", self._is_entity), ("time", self._is_time)):
            if role not in found and (
                name := next((n for n in others if n not in guessed and fits(n)), None)
            ):
                self.roles = replace(self.roles, **{role: name})
                self.passed_over[name] = role

    def layout(self, names: Sequence[str]) -> Layout:
        """The layout of those of the fields, which must not have been passed over."""
        empty, current = Values(np.empty(0)), self._current
        origins = dict(zip(current.fields, current.origins, strict=False))
        texts = [name for name in names if self._is_category(name)]
        numbers = [name for name in names if not self._is_category(name)]
        categories = [
            Category(name, vocabulary(self._samples.get(name, empty), self._known.get(name, ())))
            for name in texts
        ]
        layout = Layout.named(numbers, categories).with_origins(
            [origin(self._samples.get(n, empty).numbers, origins.get(n, 0)) for n in numbers]
        )
        return replace(layout, roles=self.roles.to_remember())

    def _is_category(self, name: str) -> bool:
        return self.kinds[name] is Kind.CATEGORY if name in self.kinds else name in self._known

    def _kind(self, name: str, values: Values) -> Kind:
        """A feature that the user or the current model names stays one, whatever its values."""
        if name in self._known and not len(values.numbers) > len(values.texts):
            return Kind.CATEGORY
        if name in self._current.fields and 2 * len(values.numbers) >= len(values.texts) > 0:
            return Kind.NUMBER
        if normalise_name(name) in self._forced and not values.is_nested:
            if not values.texts:
                return Kind.NUMBER
            if vocabulary(values):
                return Kind.CATEGORY
        return judge(name, values)

    def _ask_about_doubts(self) -> None:
        if doubts := [(name, kind) for name, kind in self.kinds.items() if kind in DOUBTFUL]:
            listed = "; ".join(f"{name[:100]!r} could be {kind.value}" for name, kind in doubts)
            raise RingfenceError(
                f"{listed}. Say which with --feature, --ignore, --entity or --time"
                " (in Python, with feature_names)"
            )

    def _is_entity(self, name: str) -> bool:
        is_unique = self.kinds[name] in (Kind.ID, Kind.TEXT)
        named = words(name)
        return is_unique and bool(ENTITY_WORDS & {*named[-2:]}) and not PREPOSITIONS & {*named}

    def _is_time(self, name: str) -> bool:
        """Another clock, such as the time of the last login, does not date the event."""
        values = self._samples[name]
        cells = values.texts or values.numbers.tolist()
        if self.kinds[name] is Kind.CLOCK:
            with suppress(ValueError):
                times = np.array([as_time(cell) or 0 for cell in cells[:: 1 + len(cells) // 200]])
                return bool(
                    times.min() >= MIN_MILLISECONDS
                    and (rises(times) or EVENT_TIME_WORDS & {*words(name)})
                )
        return False
