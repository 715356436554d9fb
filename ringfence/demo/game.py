"""A simulated online game. An event sums up one visit of one account, from login to logout."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringfence_schemas.batch import Matrix, as_float32

Numbers = NDArray[np.float64]

FEATURES = (
    "hours_played",
    "sessions",
    "actions_per_minute",
    "reaction_ms",
    "click_variation",
    "route_repetition",
    "monsters_killed",
    "gold_earned",
    "gold_given_away",
    "trades",
    "chat_messages",
    "duels",
    "duel_win_rate",
    "accuracy",
)


class Habit(NamedTuple):
    median: float
    """The median for a casual player. Counts are per hour."""
    spread: float
    """The standard deviation of its logarithm, over accounts and their visits together."""
    by_skill: float = 0
    is_share: bool = False
    """For a share, the noise applies to its odds, so that it stays under 1."""


HABITS = {
    "hours": Habit(1.2, 0.35),
    "pace": Habit(45, 0.15, 0.12),
    "reaction": Habit(340, 0.07, -0.08),
    "variation": Habit(0.42, 0.14),
    "repetition": Habit(0.2, 0.35, is_share=True),
    "kills": Habit(35, 0.25, 0.15),
    "loot": Habit(12, 0.2),
    "giving": Habit(0.02, 0.6, is_share=True),
    "trades": Habit(0.6, 0.4),
    "chat": Habit(5, 0.45),
    "duels": Habit(0.5, 0.4),
    "aim": Habit(0.38, 0.15, 0.2, is_share=True),
}
PERSONAL_VARIANCE = 0.6
"""The share of a habit's variance that is between accounts, and so is the same in every visit."""

Medians = Mapping[str, float]
"""The habits in which a kind of account differs from a casual player."""

PLAYERS: Mapping[str, tuple[float, Medians]] = {
    "casual": (0.45, {}),
    "grinder": (0.2, {"hours": 5, "pace": 80, "repetition": 0.45, "kills": 110, "chat": 2.5}),
    "duellist": (0.15, {"hours": 3, "pace": 140, "reaction": 220, "duels": 7, "aim": 0.6}),
    "socialiser": (0.12, {"hours": 2.8, "pace": 28, "kills": 10, "chat": 55, "giving": 0.08}),
    "merchant": (0.08, {"hours": 2.5, "kills": 14, "trades": 12, "chat": 16, "giving": 0.15}),
}
"""Each kind of player, with its share of the population."""
_GRINDER, _DUELLIST = PLAYERS["grinder"][1], PLAYERS["duellist"][1]
BOTS: Mapping[str, Medians] = {
    "gold farmer": {
        **_GRINDER,
        "hours": 15,
        "variation": 0.16,
        "repetition": 0.88,
        "giving": 0.8,
        "chat": 0.02,
    },
    "aimbot": {**_DUELLIST, "reaction": 60, "aim": 0.97, "variation": 0.12},
    "spammer": {"hours": 6, "pace": 12, "kills": 0.2, "chat": 330, "variation": 0.2},
    "macro": {"hours": 3, "pace": 200, "variation": 0.06, "repetition": 0.75},
    # These two imitate players, and overlap with the keenest of them.
    "careful farmer": {**_GRINDER, "hours": 7, "variation": 0.3, "repetition": 0.7, "giving": 0.3},
    "aim assist": {**_DUELLIST, "reaction": 160, "aim": 0.8},
}


def players(count: int, rng: np.random.Generator) -> Matrix:
    """One weekday visit for each of `count` players. `world.Accounts` has returning players."""
    kinds = player_kinds(count, rng)
    return visits(personal_habits(medians_of(kinds), rng.normal(size=count), rng), rng)


def profiles(medians: Medians, count: int, rng: np.random.Generator) -> Matrix:
    """One visit for each of `count` accounts of one kind, such as `BOTS["aimbot"]`."""
    typical = np.tile(log_medians(medians), (count, 1))
    return visits(personal_habits(typical, rng.normal(size=count), rng), rng)


def player_kinds(count: int, rng: np.random.Generator) -> NDArray[np.str_]:
    return rng.choice(list(PLAYERS), count, p=[share for share, _ in PLAYERS.values()])


def medians_of(kinds: NDArray[np.str_]) -> Numbers:
    """A row of `log_medians` for each of these players or bots."""
    known = {**{kind: medians for kind, (_, medians) in PLAYERS.items()}, **BOTS}
    names, places = np.unique(kinds, return_inverse=True)
    return np.reshape([log_medians(known[name]) for name in names], (-1, len(HABITS)))[places]


def log_medians(medians: Medians) -> Numbers:
    """The logarithm of each habit's median, or of its odds if it is a share."""
    values = [(medians.get(name, habit.median), habit.is_share) for name, habit in HABITS.items()]
    return np.log([value / (1 - value) if is_share else value for value, is_share in values])


def personal_habits(typical: Numbers, skill: Numbers, rng: np.random.Generator) -> Numbers:
    by_skill = np.outer(skill, [habit.by_skill for habit in HABITS.values()])
    return _varied(typical + by_skill, PERSONAL_VARIANCE, rng)


def visits(habits: Numbers, rng: np.random.Generator) -> Matrix:
    """The features of one visit for each row of `personal_habits`."""
    amounts = np.exp(_varied(habits, 1 - PERSONAL_VARIANCE, rng)).T
    today = {
        name: amount / (1 + amount) if habit.is_share else amount
        for (name, habit), amount in zip(HABITS.items(), amounts, strict=True)
    }
    hours = np.minimum(today["hours"], 24)
    kills, duels = rng.poisson(hours * today["kills"]), rng.poisson(hours * today["duels"])
    gold = np.round(kills * today["loot"])
    with np.errstate(invalid="ignore"):
        # The win rate is missing for a player who fought no duel.
        win_rate = rng.binomial(duels, today["aim"]) / duels
    columns = [
        hours.round(2),
        1 + rng.poisson(np.sqrt(hours)),
        today["pace"].round(),
        today["reaction"].round(),
        today["variation"].round(3),
        today["repetition"].round(3),
        kills,
        gold,
        np.round(gold * today["giving"]),
        rng.poisson(hours * today["trades"]),
        rng.poisson(hours * today["chat"]),
        duels,
        win_rate.round(3),
        today["aim"].round(3),
    ]
    return as_float32(np.column_stack(columns))


def _varied(logs: Numbers, variance_share: float, rng: np.random.Generator) -> Numbers:
    spreads = np.sqrt(variance_share) * np.array([habit.spread for habit in HABITS.values()])
    return np.asarray(logs + spreads * rng.normal(size=logs.shape))
