"""What a refit learns from verdicts of both kinds."""

from datetime import timedelta

import numpy as np
import pytest

from benchmarks.nights.month import Nightly, as_records
from benchmarks.nights.worlds import Game
from ringfence.demo import game
from ringfence.demo.world import Accounts, Visits
from ringfence_core.detector.calibration import Calibration
from ringfence_core.sources import RecordSource
from ringfence_core.store.models import ModelStore
from ringfence_schemas.layout import Layout
from ringfence_trainer.fitting import Options
from ringfence_trainer.lookalikes import lookalikes
from ringfence_trainer.refit import refit
from ringfence_trainer.verdicts import MAX_EXAMPLES, Verdicts

MONDAY = 20_094


@pytest.fixture
def trainer():
    return Nightly("models", game.FEATURES)


def labelled(accounts, label):
    return dict.fromkeys(accounts.ids.tolist(), label)


def test_cleared_examples_teach_where_the_anomalies_end(rng):
    """Two rare kinds share a high reaction time. Only the silent kind is bad."""
    kinds = [{"reaction": 520, "chat": chat} for chat in (2, 9)]
    bad, honest = (game.profiles(kind, 300, rng) for kind in kinds)
    rows = np.concatenate([bad[:60], honest[:60], game.players(5000, rng)])
    day, unseen_bad, unseen_honest = (
        Visits(each, np.arange(len(each)), *np.ones((2, len(each)), np.int64))
        for each in (rows, bad[60:], honest[60:])
    )
    honest_scores = []
    for cleared in (0, 9, 60):
        trainer = Nightly(f"cleared-{cleared}", game.FEATURES)
        trainer.decide({n: "anomalous" if n < 60 else "normal" for n in range(60 + cleared)})
        trainer.night(day)
        honest_scores.append(np.median(trainer.scores(unseen_honest).score))
        assert np.median(trainer.scores(unseen_bad).score) > 2
    assert max(honest_scores[1:]) < honest_scores[0] - 0.3


def test_a_review_does_not_blind_the_model_to_new_kinds(trainer, rng):
    players, farm = Accounts.players(5000, rng), Accounts.bots("gold farmer", 50, rng)
    trainer.decide(labelled(farm, "anomalous") | labelled(players[:30], "normal"))
    trainer.night((players + farm).play(MONDAY, rng))
    for kind in ("gold farmer", "macro"):
        assert trainer.flagged(Accounts.bots(kind, 200, rng).play(MONDAY, rng)) > 0.8
    assert trainer.flagged(Accounts.players(20_000, rng).play(MONDAY, rng)) < 0.0025


def test_cleared_entities_set_the_threshold_only_once_they_can_alert_again(rng):
    players, odd = Accounts.players(5000, rng), Accounts.bots("macro", 60, rng)
    records = as_records((players + odd).play(MONDAY, rng), game.FEATURES)
    newcomers = Accounts.players(20_000, rng).play(MONDAY, rng).features
    alerts = []
    for days in (30, 0):
        store = f"muted-{days}"
        Nightly(store, game.FEATURES).decide(labelled(odd, "normal"))
        source = RecordSource("inputs", lambda: iter([records]))
        refit(source, store, Options(cleared_for=timedelta(days), alert_rate=0.005))
        alerts.append(ModelStore(store).load().score(newcomers).anomaly.mean() / 0.005)
    assert alerts[1] < 0.5 < alerts[0] < 2


def test_if_everybody_is_cleared_everybody_sets_the_threshold(trainer, rng):
    players, plain = Accounts.players(300, rng), Nightly("plain", game.FEATURES)
    day = players.play(MONDAY, rng)
    trainer.decide(labelled(players, "normal"))
    for each in (trainer, plain):
        each.night(day)
    assert trainer.scores(day).score == pytest.approx(plain.scores(day).score)


def test_a_group_with_cleared_members_is_not_dropped_as_lookalikes(rng):
    group = game.profiles(game.BOTS["gold farmer"], 160, rng)
    rows = rng.permutation(np.concatenate([group[60:], game.players(5000, rng)]))
    assert lookalikes(rows, Verdicts(group[:50], group[:0]), seed=0).sum() > 90
    assert not lookalikes(rows, Verdicts(group[:50], group[50:60]), seed=0).any()


def test_one_event_finds_a_farm_that_crept_over_the_week():
    rng = np.random.default_rng(100)
    players, farm = Accounts.players(3000, rng), Accounts.bots("gold farmer", 30, rng)
    days = [players.play(MONDAY + n, rng) for n in range(8)]
    days += [Game().creeping(farm, min(23 + n, 29) / 29).play(MONDAY + n, rng) for n in range(8)]
    week = Visits.merge(days)
    week, event = week[rng.permutation(len(week))], farm.play(MONDAY, rng).features[:1]
    found = lookalikes(week.features, Verdicts(event, event[:0]), seed=100)
    is_bot = np.isin(week.ids, farm.ids)
    assert found[is_bot].mean() > 0.9 and found[~is_bot].sum() < 10


def test_a_long_ban_list_is_sampled_and_is_no_review(rng):
    verdicts = Verdicts(game.players(50_000, rng), game.players(50, rng)).sampled(
        Layout.named(game.FEATURES), seed=0
    )
    assert (len(verdicts.anomalous), len(verdicts.normal)) == (MAX_EXAMPLES, 50)
    assert not verdicts.are_a_review


@pytest.mark.parametrize("entities", [30, 20_000])
def test_favouring_the_classifier_lowers_only_the_outliers_that_do_not_alert(entities, rng):
    channels = list(rng.exponential(0.3, (2, entities)))
    even, favoured = (
        Calibration.fit(channels, np.arange(entities), rate).curves[0] for rate in (None, 0.001)
    )
    raw = np.linspace(-1, 6, 500)
    alerts, mild = even(raw) > 3.5, (even(raw) > 1) & (even(raw) < 2.5)
    # The added knots move the bend in the far tail a little.
    assert favoured(raw)[alerts] == pytest.approx(even(raw)[alerts], rel=0.05)
    assert (favoured(raw)[mild] < even(raw)[mild]).all()
    assert (np.diff(favoured(raw)) > 0).all()
