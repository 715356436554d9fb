"""A short version of benchmarks/nights, with smaller days."""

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
    return Season(Game(), nights=4, events=40_000)


def near_budget(false_alerts):
    return 0.3 < false_alerts < 2.5


def test_a_farm_that_joins_stays_flagged_and_the_normal_tail_stays_in(season, trainer):
    figures = season.farm_joins(trainer)
    assert figures["promoted"] == 4
    assert figures["farm flagged"] > 0.9
    assert near_budget(figures["last third"])
    rows = trainer.store.manifest(trainer.store.current()).training.rows
    assert rows["new_crowds"] == pytest.approx(400, abs=10)


def test_ten_verdicts_uncover_a_farm_that_was_always_there(season, trainer):
    figures = season.farm_from_the_start(trainer)
    assert figures["farm flagged at first"] < 0.5 < 0.9 < figures["after ten verdicts"]
    assert near_budget(figures["false alerts"])
    assert trainer.flagged(game.profiles(game.BOTS["macro"], 500, season.rng)) > 0.8


def test_one_busy_entity_does_not_set_the_threshold(season, trainer):
    season.nights = 1
    assert near_budget(season.one_busy_entity(trainer)["last third"])


def test_a_patch_is_reported_and_absorbed(season, trainer):
    figures = season.game_patch(trainer)
    assert (figures["drift before"], figures["drift after"]) == (False, True)
    assert figures["false alerts"] > 10
    assert near_budget(figures["after two"])


def test_bad_windows_leave_the_model_and_name_the_cause(season, trainer):
    season.events = 5000
    figures = season.bad_windows(trainer)
    assert "0 usable rows" in figures["empty"]
    assert "undecodable" in figures["garbage"]
    assert "sessions at 0" in figures["stuck"]
    current = trainer.store.current()
    trainer.night(season.rng.random((5000, len(game.FEATURES)), np.float32))
    trainer.night(season.day()[:100])
    assert figures["model stays"]
    assert trainer.store.current() == current
    assert "correlation is left" in trainer.refusals[3]
    assert "enough data" in trainer.refusals[4]


def test_a_refit_adopts_added_and_dropped_features(season, trainer):
    season.events = 10_000
    figures = season.features_change(trainer)
    assert figures["added: adopted"]
    assert figures["dropped: adopted"]
    assert 0 < figures["dropped: false alerts meanwhile"] < 10


def test_known_anomalies_teach_what_is_too_subtle_to_stand_out(rng):
    rows, subtle = game.players(8000, rng), game.profiles({"aim": 0.55, "reaction": 420}, 550, rng)
    plain, taught = (
        ringfence.fit(rows, known, game.FEATURES, alert_rate=0.01) for known in (None, subtle[:50])
    )
    assert plain.score(subtle[50:]).anomaly.mean() + 0.3 < taught.score(subtle[50:]).anomaly.mean()
    assert taught.score(game.players(10_000, rng)).anomaly.mean() < 0.02
    first = [reasons[0].feature for reasons in taught.explain(subtle)]
    assert np.isin(first, ["accuracy", "reaction_ms"]).mean() > 0.7
