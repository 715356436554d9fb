"""A simulated online game. Each event is one player's profile of a day."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ringfence_schemas.batch import Matrix, as_float32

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

Habits = Mapping[str, float]

# The medians of a casual player's habits. Counts are by the hour.
CASUAL: Habits = {
    "hours": 1.2,
    "pace": 45,
    "reaction": 340,
    "variation": 0.42,
    "repetition": 0.2,
    "kills": 35,
    "giving": 0.02,
    "trades": 0.6,
    "chat": 5,
    "duels": 0.5,
    "aim": 0.38,
}
PLAYERS: Mapping[str, tuple[float, Habits]] = {
    "casual": (0.45, {}),
    "grinder": (0.2, {"hours": 5, "pace": 80, "repetition": 0.45, "kills": 110, "chat": 2.5}),
    "duellist": (0.15, {"hours": 3, "pace": 140, "reaction": 220, "duels": 7, "aim": 0.6}),
    "socialiser": (0.12, {"hours": 2.8, "pace": 28, "kills": 10, "chat": 55, "giving": 0.08}),
    "merchant": (0.08, {"hours": 2.5, "kills": 14, "trades": 12, "chat": 16, "giving": 0.15}),
}
"""Each kind's share of the population, and where it differs from a casual player."""
BOTS: Mapping[str, Habits] = {
    "gold farmer": {
        **PLAYERS["grinder"][1],
        "hours": 15,
        "variation": 0.16,
        "repetition": 0.88,
        "giving": 0.8,
        "chat": 0.02,
    },
    "aimbot": {**PLAYERS["duellist"][1], "reaction": 60, "aim": 0.97, "variation": 0.12},
    "spammer": {"hours": 6, "pace": 12, "kills": 0.2, "chat": 330, "variation": 0.2},
    "macro": {"hours": 3, "pace": 200, "variation": 0.06, "repetition": 0.75},
}


def players(count: int, rng: np.random.Generator) -> Matrix:
    shares, habits = zip(*PLAYERS.values(), strict=True)
    counts = rng.multinomial(count, shares)
    kinds = [profiles(kind, n, rng) for kind, n in zip(habits, counts, strict=True)]
    return rng.permutation(np.concatenate(kinds))


def profiles(differences: Habits, count: int, rng: np.random.Generator) -> Matrix:
    habits = {**CASUAL, **differences}
    skill = rng.normal(size=count)

    def amount(habit: str, spread: float, by_skill: float = 0) -> NDArray[np.float64]:
        return habits[habit] * np.exp(rng.normal(by_skill * skill, spread))

    def share(habit: str, spread: float, by_skill: float = 0) -> NDArray[np.float64]:
        odds = amount(habit, spread, by_skill) / (1 - habits[habit])
        return odds / (1 + odds)

    hours = np.minimum(amount("hours", 0.35), 24)
    kills = rng.poisson(hours * amount("kills", 0.25, 0.15))
    gold = np.round(kills * rng.lognormal(np.log(12), 0.2, count))
    duels = rng.poisson(hours * amount("duels", 0.4))
    accuracy = share("aim", 0.15, 0.2)
    with np.errstate(invalid="ignore"):
        # Missing for a player who fought no duel.
        win_rate = rng.binomial(duels, accuracy) / duels
    columns = [
        hours.round(2),
        1 + rng.poisson(np.sqrt(hours)),
        amount("pace", 0.15, 0.12).round(),
        amount("reaction", 0.07, -0.08).round(),
        amount("variation", 0.14).round(3),
        share("repetition", 0.35).round(3),
        kills,
        gold,
        np.round(gold * share("giving", 0.6)),
        rng.poisson(hours * amount("trades", 0.4)),
        rng.poisson(hours * amount("chat", 0.45)),
        duels,
        win_rate.round(3),
        accuracy.round(3),
    ]
    return as_float32(np.column_stack(columns))
