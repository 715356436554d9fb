"""The simulated game over time: accounts that return, busy evenings and busier weekends."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ringfence.demo import game
from ringfence.demo.game import Numbers
from ringfence_core.clock import DAY_MS, HOUR_MS, now_ms
from ringfence_schemas.batch import Matrix

# Visits a day are log-normal: most players come once or twice, and a few over twenty times.
MEDIAN_VISITS, VISITS_SPREAD = 1.3, 0.9
SKILL_FROM_KEENNESS = 0.4
"""The correlation between a player's skill and how often they come."""
DAILY_CHURN = 0.02
FAVOURITE_HOURS = {"casual": 18, "grinder": 24, "duellist": 22, "socialiser": 20, "merchant": 15}
"""Each kind's usual hour of play. Grinders and duellists play at night, and bots at any hour."""
EVENING_STARTS = 18
EVENING = {"hours": 1.2, "chat": 1.4, "duels": 1.3}
WEEKEND = {"hours": 1.8}
"""Factors on players' habits. Every count grows with the hours."""
WEEKEND_VISITS = 1.25


@dataclass(frozen=True)
class Accounts:
    """Accounts as columns, with one column for each trait that stays the same between visits."""

    ids: NDArray[np.int64]
    kinds: NDArray[np.str_]
    habits: Numbers
    visits_a_day: Numbers
    favourite_hours: Numbers

    @classmethod
    def players(cls, count: int, rng: np.random.Generator) -> Self:
        kinds, (keenness, talent) = game.player_kinds(count, rng), rng.normal(size=(2, count))
        skill = SKILL_FROM_KEENNESS * keenness + np.sqrt(1 - SKILL_FROM_KEENNESS**2) * talent
        return cls(
            _new_ids(count, rng),
            kinds,
            game.personal_habits(game.medians_of(kinds), skill, rng),
            MEDIAN_VISITS * np.exp(VISITS_SPREAD * keenness),
            rng.normal([FAVOURITE_HOURS[kind] for kind in kinds], 3),
        )

    @classmethod
    def bots(cls, kind: str, count: int, rng: np.random.Generator, visits_a_day: float = 2) -> Self:
        kinds = np.full(count, kind)
        habits = game.personal_habits(game.medians_of(kinds), rng.normal(size=count), rng)
        visits = np.full(count, float(visits_a_day))
        return cls(_new_ids(count, rng), kinds, habits, visits, rng.uniform(0, 24, count))

    def __len__(self) -> int:
        return len(self.ids)

    def __add__(self, more: "Accounts") -> "Accounts":
        pairs = zip(vars(self).values(), vars(more).values(), strict=True)
        return Accounts(*map(np.concatenate, pairs))

    def __getitem__(self, chosen: Any) -> "Accounts":
        return Accounts(*(column[chosen] for column in vars(self).values()))

    def after_churn(self, rng: np.random.Generator) -> "Accounts":
        """Tomorrow's players: a few have left, and as many have joined."""
        staying = self[rng.random(len(self)) >= DAILY_CHURN]
        return staying + Accounts.players(len(self) - len(staying), rng)

    def play(self, day: int, rng: np.random.Generator) -> "Visits":
        """The visits of one day, which is counted from 1970-01-01."""
        weekend = is_weekend(day)
        is_player = np.isin(self.kinds, list(game.PLAYERS))
        counts = rng.poisson(self.visits_a_day * np.where(weekend & is_player, WEEKEND_VISITS, 1))
        who = np.repeat(np.arange(len(self)), counts)
        hours = rng.normal(self.favourite_hours[who], 3) % 24
        who, hours = who[np.argsort(hours)], np.sort(hours)
        boost = np.outer(hours >= EVENING_STARTS, _logs(EVENING)) + weekend * _logs(WEEKEND)
        features = game.visits(self.habits[who] + is_player[who, None] * boost, rng)
        ts = day * DAY_MS + (hours * HOUR_MS).astype(np.int64)
        return Visits(features, self.ids[who], ts, self.kinds[who])


@dataclass(frozen=True)
class Visits:
    """Events in order of time."""

    features: Matrix
    ids: NDArray[np.int64]
    ts: NDArray[np.int64]
    kinds: NDArray[np.str_]
    """What each event's account really is. The detector is never told."""

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def merge(cls, parts: Iterable["Visits"]) -> "Visits":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        merged = cls(*map(np.concatenate, columns))
        return merged[np.argsort(merged.ts, kind="stable")]

    def __add__(self, more: "Visits") -> "Visits":
        return Visits.merge([self, more])

    def __getitem__(self, chosen: Any) -> "Visits":
        return Visits(*(column[chosen] for column in vars(self).values()))

    def entities(self, prefix: str = "player") -> list[str]:
        return [f"{prefix}-{number}" for number in self.ids.tolist()]


def play_week(accounts: Accounts, first_day: int, rng: np.random.Generator) -> Visits:
    return Visits.merge(accounts.play(day, rng) for day in range(first_day, first_day + 7))


def today() -> int:
    return now_ms() // DAY_MS


def is_weekend(day: int) -> bool:
    # Day 0 was a Thursday.
    return day % 7 in (2, 3)


def _new_ids(count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    return rng.integers(10**9, 10**10, count)


def _logs(factors: game.Medians) -> Numbers:
    return np.log([factors.get(name, 1) for name in game.HABITS])
