"""The estimates against a known truth, in a simulated population."""

import subprocess
import sys

import numpy as np
import pytest

from ringfence_cases.estimates import MIN_PICKS, estimate
from ringfence_schemas.messages import Verdict

SIZE = 3000


@pytest.fixture
def population(rng):
    """Who is a bot, the queue's risks, and whom the model flags. Risk follows the flags."""
    is_bot = rng.random(SIZE) < 0.15
    flagged = rng.random(SIZE) < np.where(is_bot, 0.5, 0.08)
    risk = np.exp(1.2 * is_bot + 1.2 * flagged + rng.normal(0, 0.7, SIZE))
    return is_bot, risk, flagged


def review(is_bot, risk, picks, rng, per_batch=1):
    """Decide the three riskiest entities, then a drawn one, and so on."""
    left, verdicts = risk.copy(), {}
    for turn in range(4 * picks):
        chances = left / left.sum()
        drawn = turn % 4 == 3
        number = rng.choice(SIZE, p=chances) if drawn else left.argmax()
        label, chance = "anomalous" if is_bot[number] else "normal", chances[number]
        verdicts[str(number)] = Verdict(
            label, ts=turn // per_batch, chance=chance if drawn else None
        )
        left[number] = 0
    return verdicts


def by_name(flagged):
    return {str(number): each for number, each in enumerate(flagged.tolist())}


@pytest.mark.parametrize("per_batch", [1, 20])
def test_estimates_centre_on_the_truth_and_their_intervals_cover_it(population, rng, per_batch):
    is_bot, risk, flagged = population
    reviews = [review(is_bot, risk, 80, rng, per_batch) for _ in range(150)]
    found = [estimate(verdicts, by_name(flagged)) for verdicts in reviews]
    truths = {"precision": is_bot[flagged].mean(), "missed": (is_bot & ~flagged).sum()}
    for name, truth in truths.items():
        estimates = [getattr(each, name) for each in found]
        values = [each.value for each in estimates if each.value is not None]
        assert len(values) > 130
        assert np.mean(values) == pytest.approx(truth, rel=0.06)
        assert np.mean([each.low <= truth <= each.high for each in estimates]) > 0.92
        assert np.median([each.high - each.low for each in estimates]) < 2 * truth
    # Counting the verdicts as they come would be far off.
    decided = [int(entity) for entity in reviews[0] if flagged[int(entity)]]
    assert is_bot[decided].mean() > truths["precision"] + 0.15


def test_picks_outside_the_file_count_as_draws(population, rng):
    is_bot, risk, flagged = population
    half = by_name(flagged[: SIZE // 2])
    missed = [estimate(review(is_bot, risk, 200, rng), half).missed.value for _ in range(40)]
    assert np.mean(missed) == pytest.approx((is_bot & ~flagged)[: SIZE // 2].sum(), rel=0.12)


def test_picks_that_find_no_bot_do_not_prove_that_there_is_none():
    verdicts = {str(n): Verdict("normal", ts=n, chance=1 / (SIZE - n)) for n in range(100)}
    missed = estimate(verdicts, by_name(np.zeros(SIZE, bool))).missed
    assert (missed.value, missed.low) == (None, 0)
    # The exact Poisson limit for a count of zero is 3.69.
    assert missed.high == pytest.approx(3.69 * SIZE / 100, rel=0.05)


def test_precision_is_exact_once_every_flagged_entity_has_a_verdict():
    labels = ["anomalous"] * 15 + ["normal"] * 5
    verdicts = {str(n): Verdict(label, ts=n, chance=0.01) for n, label in enumerate(labels)}
    precision = estimate(verdicts, by_name(np.arange(100) < 20)).precision
    assert precision.low == precision.value == precision.high == 0.75


@pytest.mark.parametrize("picks", [0, MIN_PICKS - 1])
def test_too_few_picks_give_only_what_the_verdicts_prove(population, rng, picks):
    is_bot, risk, flagged = population
    verdicts = review(is_bot, risk, picks, rng)
    found, decided = (
        estimate(verdicts, by_name(flagged)),
        np.isin(range(SIZE), [*map(int, verdicts)]),
    )
    assert (found.picks, found.precision.value, found.missed.value) == (picks, None, None)
    assert found.precision.low == (decided & is_bot)[flagged].mean()
    assert found.precision.high == pytest.approx((~decided | is_bot)[flagged].mean())
    assert found.missed.low == (decided & is_bot)[~flagged].sum()


def test_estimating_needs_no_torch():
    code = "import sys, ringfence_cases.estimates; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
