"""Estimates a model's precision, and the bots that it misses, from the queue's exploring picks.

Most verdicts are on entities that something ranked high, so they say little about the others. An
exploring pick was drawn at random with a known chance, and stands for 1 / chance entities (Hansen
and Hurwitz). A draw is only among undecided entities, so those decided before it are added (Raj).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from ringfence_core.sample import Vector
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas.batch import Mask
from ringfence_schemas.messages import Verdict

# An estimate needs this many picks of the entities that it is about. Fewer give one sooner, but
# its interval is then less often right.
MIN_PICKS = 10
# A count also needs this many picks that were bots. With fewer, it would mostly be far too low.
MIN_BOTS = 3
# The normal quantile of a 95% interval.
Z = 1.96


@dataclass(frozen=True)
class Estimate:
    """The truth lies from `low` to `high`, with a confidence of 95% or more."""

    value: float | None
    """None if there are too few picks."""
    low: float
    high: float


@dataclass(frozen=True)
class Estimates:
    picks: int
    precision: Estimate | None
    """The share of the flagged entities that are bots, or None if nothing is flagged."""
    missed: Estimate
    """The number of bots that are not flagged."""


def decisions(stored: Sequence[Verdict]) -> dict[str, Verdict]:
    """The verdict in force on each entity, with the time and chance of its first one.

    Otherwise, publishing a ban list again would erase just those picks that were bots.
    """
    newest_first = sorted(stored, key=lambda verdict: verdict.time, reverse=True)
    first = {str(each.entity): each for each in newest_first if each.label != "undecided"}
    return {
        entity: msgspec.structs.replace(verdict, ts=first[entity].ts, chance=first[entity].chance)
        for entity, verdict in VerdictLedger(stored).on_entities().items()
    }


def estimate(verdicts: Mapping[str, Verdict], flagged: Mapping[str, bool]) -> Estimates:
    """Estimate both figures for the entities in `flagged`, which says whether each one is.

    `verdicts` comes from `decisions`. Leave the entities whose verdicts the model was trained with
    out of both arguments.
    """
    draws = _Draws(verdicts)
    is_bot = np.array([verdict.label == "anomalous" for verdict in verdicts.values()], bool)
    # A pick of any other entity is still a draw, and one that found nothing.
    is_flagged, is_passed = (
        np.array([flagged.get(entity) == side for entity in verdicts], bool)
        for side in (True, False)
    )
    total = sum(flagged.values())
    return Estimates(
        draws.count(is_flagged | is_passed),
        _share(draws, is_bot, is_flagged, total) if total else None,
        _count(draws, is_bot, is_passed, len(flagged) - total),
    )


class _Draws:
    """The exploring picks among some verdicts. A mask has an entry for each verdict."""

    def __init__(self, verdicts: Mapping[str, Verdict]) -> None:
        self._times = np.array([verdict.time for verdict in verdicts.values()])
        self._chances = np.array([verdict.chance or 0 for verdict in verdicts.values()], float)
        self._is_pick = self._chances > 0

    def count(self, among: Mask) -> int:
        return int((self._is_pick & among).sum())

    def weights(self, among: Mask) -> Vector:
        """How many undecided entities each of these picks stands for."""
        return np.asarray(1 / (self._chances[self._is_pick & among] * self._is_pick.sum()))

    def decided_before(self, among: Mask) -> float:
        """How many of these had a verdict before the average draw. A tie in time counts half."""
        times, drawn = np.sort(self._times[among]), self._times[self._is_pick]
        twice = np.searchsorted(times, drawn, "left") + np.searchsorted(times, drawn, "right")
        return float((twice - among[self._is_pick]).mean() / 2)


def _share(draws: _Draws, is_bot: Mask, among: Mask, size: int) -> Estimate:
    """The share of bots in a group, with Wilson's interval at Kish's effective sample size."""
    least, most = _proven(is_bot, among, size)
    if draws.count(among) < MIN_PICKS:
        return Estimate(None, least / size, most / size)
    weights = draws.weights(among)
    share = draws.weights(among & is_bot).sum() / weights.sum()
    slack = Z**2 * np.square(weights).sum() / weights.sum() ** 2
    margin = math.sqrt(slack * max(share * (1 - share), 0) + slack**2 / 4)
    low, high = ((share + slack / 2 + side * margin) / (1 + slack) for side in (-1, 1))
    known, undecided = draws.decided_before(among & is_bot), size - draws.decided_before(among)
    bots = known + undecided * np.array([share, low, high])
    return Estimate(*(bots.clip(least, most) / size).tolist())


def _count(draws: _Draws, is_bot: Mask, among: Mask, size: int) -> Estimate:
    """The number of bots in a group, with the gamma interval for a weighted count of rare events.

    A normal interval would be too short here, and would have no width if no pick was a bot.
    """
    least, most = _proven(is_bot, among, size)
    if draws.count(among) < MIN_PICKS:
        return Estimate(None, least, most)
    found, weights = draws.weights(among & is_bot), draws.weights(among)
    total, variance = found.sum(), np.square(found).sum()
    low = _gamma_quantile(total, variance, -Z) if len(found) else 0
    # The upper end allows for one more bot among the picks.
    high = _gamma_quantile(total + weights.mean(), variance + np.square(weights).mean(), Z)
    bots = draws.decided_before(among & is_bot) + np.array([total, low, high])
    count = Estimate(*bots.clip(least, most).tolist())
    return count if len(found) >= MIN_BOTS else replace(count, value=None)


def _proven(is_bot: Mask, among: Mask, size: int) -> tuple[int, int]:
    """The fewest and the most bots that a group can hold, given its verdicts."""
    return int((among & is_bot).sum()), size - int((among & ~is_bot).sum())


def _gamma_quantile(mean: float, variance: float, z: float) -> float:
    """Wilson and Hilferty's approximation."""
    spread = variance / mean**2 / 9
    return mean * max(1 - spread + z * math.sqrt(spread), 0) ** 3
