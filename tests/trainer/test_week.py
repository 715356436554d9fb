"""A model knows the whole week, and counts entities. All traffic here is simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ringfence
from benchmarks.nights.month import Nightly
from benchmarks.nights.scenarios import FIRST_DAY, Season
from benchmarks.nights.worlds import Game
from ringfence.demo import game
from ringfence.demo.world import Accounts, is_weekend, play_week
from ringfence_core.clock import DAY_MS, HOUR_MS
from ringfence_core.sample import Sample
from ringfence_schemas.layout import Layout
from ringfence_trainer import week
from ringfence_trainer.days import with_days
from tests.harness import run


def test_weekdays_and_weekends_both_keep_to_the_budget_though_the_topic_holds_a_day():
    season, trainer = Season(Game(), players=5000), Nightly("models", game.FEATURES)
    for _ in range(8):
        trainer.night(season.day())
    assert trainer.promoted == 8
    for season.today in (FIRST_DAY + 14, FIRST_DAY + 19):
        for visits in (season.returning(), season.newcomers()):
            assert 0.5 < season.false_alerts(trainer, visits) < 2
    assert not trainer.serve(season.day())[1].any()


def test_a_first_window_of_a_week_is_enough(rng):
    trainer, players = Nightly("models", game.FEATURES), Accounts.players(5000, rng)
    trainer.night(play_week(players, FIRST_DAY, rng))
    others = Accounts.players(40_000, rng)
    for day in (FIRST_DAY + 7, FIRST_DAY + 12):
        assert 0.0005 < trainer.flagged(others.play(day, rng)) < 0.002


def test_files_with_no_times_are_remembered_too_until_told_to_forget(rng):
    def day(busy, count=3000):
        return busy * rng.lognormal([1, 6, 3, 1], 0.15, (count, 4))

    def flagged_after(busy, *options):
        np.save("day.npy", day(busy))
        assert run("train", "--from", "day.npy", "--alert-rate=0.01", *options).code == 0
        return [ringfence.load().score(day(each, 20_000)).anomaly.mean() for each in (1, 1.8)]

    assert flagged_after(1)[1] > 0.5
    assert max(flagged_after(1.8)) < 0.02
    assert flagged_after(1.8, "--forget")[0] > 0.2


@pytest.mark.parametrize("population", [30, 400])
def test_few_players_with_many_events_get_a_cautious_threshold_and_are_no_farm(population, rng):
    players = Accounts.players(population, rng)
    players = replace(players, visits_a_day=np.full(population, 150))
    trainer = Nightly("models", game.FEATURES)
    for day in range(FIRST_DAY, FIRST_DAY + 3):
        trainer.night(players.play(day, rng))
        for accounts in (players, Accounts.players(20_000, rng)):
            assert trainer.flagged(accounts.play(day + 1, rng)) < 0.002
        assert not trainer.store.manifest(trainer.store.current()).training.rows.get("new_crowds")
    assert trainer.promoted == 3
    assert trainer.store.load().calibration.size <= population


def test_a_thin_saturday_is_learned_beside_a_fuller_friday(rng):
    for name, busy, count in [("friday", 1, 600), ("saturday", 1.8, 100)]:
        np.save(f"{name}.npy", busy * rng.lognormal([1, 6, 3, 1], 0.2, (count, 4)))
        assert run("train", "--from", f"{name}.npy", "--alert-rate=0.01").code == 0
    for busy in (1, 1.8):
        rows = busy * rng.lognormal([1, 6, 3, 1], 0.2, (5000, 4))
        assert ringfence.load().score(rows).anomaly.mean() < 0.04


def test_python_counts_entities_too(rng):
    frame = pd.DataFrame(rng.normal(size=(8000, 2)), columns=["a", "b"])
    entities = np.arange(8000) % 40
    for arguments in (
        {"rows": frame.assign(player=entities)},
        {"rows": frame, "entities": entities},
    ):
        with pytest.warns(UserWarning, match="10 calibration entities are too few"):
            ringfence.fit(**arguments)


def test_features_that_follow_the_clock_stop_no_refit_and_raise_no_drift():
    season = Season(Game(), players=4000)
    trainer = Nightly("models", (*game.FEATURES, "hour_of_day", "is_weekend"))

    def day():
        weekend, visits = is_weekend(season.today), season.day()
        clock = [visits.ts // HOUR_MS % 24, np.full(len(visits), weekend)]
        return replace(visits, features=np.column_stack([visits.features, *clock]).astype("f4"))

    season.today += 3
    for _ in range(5):
        trainer.night(day())
    assert trainer.refusals == []
    for season.today in (FIRST_DAY + 8, FIRST_DAY + 12):
        flagged, marked = trainer.serve(day())
        assert flagged.mean() < 0.003 and not marked.any()


def test_a_model_from_shuffled_rows_is_not_stuck_at_the_last_hour(rng):
    def day(hours):
        return np.column_stack([rng.normal(size=(len(hours), 3)), hours])

    ringfence.fit(day(rng.integers(24, size=5000))).save("models")
    np.save("day.npy", day(np.repeat(np.arange(24), 1100)))
    assert run("train", "--from", "day.npy").code == 0


def remembered(refit_times):
    """The days that are kept after refits at these times, counted in days."""
    reference, layout = None, Layout(1)
    for time in refit_times:
        window = Sample.of_rows(np.ones((30, 1), np.float32))
        window = with_days(replace(window, ts=np.full(30, int((FIRST_DAY + time) * DAY_MS))), None)
        earlier = reference and week.earlier_days(reference, layout, window, layout)
        reference = week.to_store(Sample.join([window, earlier] if earlier else [window]))
    return (np.unique(reference.days) // DAY_MS - FIRST_DAY).tolist()


def test_a_week_is_kept_however_often_the_trainer_runs():
    assert remembered(range(20)) == list(range(12, 20))
    assert remembered(np.arange(0, 20, 0.25)) == list(range(12, 20))
    assert remembered([0, 1, 1, 1, 2]) == [0, 1, 2]
    assert remembered([0, 1, 30]) == [30]


@pytest.mark.parametrize("claimed", [365, 10, -100])
def test_accounts_that_lie_about_the_date_make_no_day_of_their_own(claimed):
    window = Sample.of_rows(np.ones((1300, 1), np.float32))
    ts = (FIRST_DAY + np.repeat([0, 1, claimed], [600, 400, 300])) * DAY_MS
    assert set(with_days(replace(window, ts=ts), None).days) == {FIRST_DAY * DAY_MS}


def test_an_undated_window_follows_the_stored_days_and_replaces_its_own_copy(rng):
    first, second = (Sample.of_rows(rng.random((300, 2), np.float32)) for _ in range(2))
    stored = replace(first, days=np.full(300, FIRST_DAY * DAY_MS))
    assert set(with_days(second, stored).days) == {(FIRST_DAY + 1) * DAY_MS}
    assert set(with_days(first, stored).days) == {FIRST_DAY * DAY_MS}


@pytest.mark.parametrize(("players", "accounts", "visits"), [(5000, 200, 30), (500, 25, 10)])
def test_a_busy_farm_is_not_learned(players, accounts, visits, rng):
    population, trainer = Accounts.players(players, rng), Nightly("models", game.FEATURES)
    farm = Accounts.bots("gold farmer", accounts, rng, visits)
    trainer.night(population.play(FIRST_DAY, rng))
    trainer.night((population + farm).play(FIRST_DAY + 1, rng))
    assert trainer.promoted == 2
    assert trainer.flagged(farm.play(FIRST_DAY + 2, rng)) > 0.9


@pytest.mark.parametrize("by", ["five bots", "chance"])
def test_new_gaps_are_learned_only_if_they_befall_everybody(by, rng):
    population, trainer = Accounts.players(5000, rng), Nightly("models", game.FEATURES)
    bots = Accounts.bots("aim assist", 5, rng, 4)

    def day(number):
        visits = (population + bots).play(FIRST_DAY + number, rng)
        gaps = visits.kinds == "aim assist" if by == "five bots" else rng.random(len(visits)) < 0.02
        visits.features[gaps, -1] = np.nan
        return visits, gaps

    trainer.night(population.play(FIRST_DAY, rng))
    for number in (1, 2):
        trainer.night(day(number)[0])
    visits, gaps = day(3)
    assert trainer.flagged(visits[gaps]) == pytest.approx(int(by == "five bots"), abs=0.02)


def test_a_flag_is_not_stuck_even_for_a_model_that_did_not_record_its_flags(rng):
    def day(flags):
        return np.column_stack([rng.normal(size=(len(flags), 3)), flags])

    detector = ringfence.fit(day(rng.integers(2, size=5000)))
    detector.model.profile.clocks[:] = False
    detector.save("models")
    np.save("day.npy", day(np.zeros(3000)))
    assert run("train", "--from", "day.npy").code == 0
