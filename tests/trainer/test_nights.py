"""A short version of benchmarks/nights, with smaller days."""

from dataclasses import replace

import numpy as np
import pytest

import ringfence
from benchmarks.nights.month import Nightly
from benchmarks.nights.scenarios import Season
from benchmarks.nights.worlds import Game
from ringfence.demo import game


@pytest.fixture
def trainer():
    return Nightly("models", game.FEATURES)


@pytest.fixture
def season():
    return Season(Game(), players=10_000, nights=4, measured_accounts=30_000)


def near_budget(false_alerts):
    return 0.3 < false_alerts < 2.5


def test_a_farm_that_joins_stays_flagged_and_the_normal_tail_stays_in(season, trainer):
    figures = season.farm_joins(trainer)
    assert figures["promoted"] == 4
    assert figures["farm flagged"] > 0.9
    assert near_budget(figures["newcomers"][-1])
    rows = trainer.store.manifest(trainer.store.current()).training.rows
    assert rows["new_crowds"] == pytest.approx(200, rel=0.2)


def test_one_verdict_uncovers_a_farm_that_was_always_there(season, trainer):
    figures = season.farm_from_the_start(trainer)
    assert figures["farm flagged"] < 0.5 and figures["bots among the first 20"]
    for subject in ("one bot", "all bots"):
        assert figures[f"verdict on {subject}: flagged"] > 0.9
        assert near_budget(figures[f"verdict on {subject}: false alerts"])


def test_one_busy_entity_does_not_set_the_threshold(season, trainer):
    season.nights = 1
    assert near_budget(season.one_busy_entity(trainer)["newcomers"][-1])


def test_a_patch_is_reported_and_absorbed(season, trainer):
    season.nights = 5
    figures = season.game_patch(trainer)
    assert not figures["marked before"] and figures["events until the mark"] < 10_000
    assert figures["false alerts"] > 10
    # The fourth refit is followed by the first Saturday since the patch.
    assert all(map(near_budget, figures["after each refit"][1:]))
    assert figures["farm flagged"] > 0.9


def test_a_patch_in_the_first_week_is_absorbed_too(season, trainer):
    season.nights = 2
    assert near_budget(season.early_patch(trainer)["after each refit"][1])


def test_the_end_of_a_holiday_raises_no_flood(trainer):
    season = Season(Game(), players=3000, nights=1, measured_accounts=20_000)
    assert max(season.holiday(trainer)["each day after"]) < 2


def test_bad_windows_leave_the_model_and_name_the_cause(season, trainer):
    figures = season.bad_windows(trainer)
    assert "0 usable rows" in figures["empty"]
    assert "undecodable" in figures["garbage"]
    assert "sessions at 0" in figures["stuck"]
    current = trainer.store.current()
    day = season.day()
    trainer.night(replace(day, features=season.rng.random(day.features.shape, np.float32)))
    trainer.night(season.day()[:100])
    assert figures["model stays"]
    assert trainer.store.current() == current
    assert "correlation is left" in trainer.refusals[3]
    assert "enough data" in trainer.refusals[4]


def test_a_refit_adopts_added_and_dropped_features(season, trainer):
    figures = season.features_change(trainer)
    assert figures["added: adopted"]
    assert figures["dropped: adopted"]
    assert 0 < figures["dropped: meanwhile"] < 10
    assert near_budget(figures["added: afterwards"]) and near_budget(figures["dropped: afterwards"])


def test_known_anomalies_teach_what_is_too_subtle_to_stand_out(rng):
    rows, subtle = game.players(8000, rng), game.profiles({"aim": 0.55, "reaction": 420}, 550, rng)
    plain, taught = (
        ringfence.fit(rows, known, game.FEATURES, alert_rate=0.01) for known in (None, subtle[:50])
    )
    assert plain.score(subtle[50:]).anomaly.mean() + 0.3 < taught.score(subtle[50:]).anomaly.mean()
    assert taught.score(game.players(10_000, rng)).anomaly.mean() < 0.02
    first = [reasons[0].feature for reasons in taught.explain(subtle)]
    assert np.isin(first, ["accuracy", "reaction_ms"]).mean() > 0.7
