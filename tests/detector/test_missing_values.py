"""Lacking what others send is unusual, unless the others have stopped sending it too."""

import numpy as np
import pytest

import ringfence
from ringfence.demo import game
from ringfence_schemas import encode_block
from tests.harness import events, run

GIVEAWAYS = ["reaction_ms", "click_variation", "duel_win_rate", "accuracy"]


def without(rows, *names):
    return np.where(np.isin(game.FEATURES, names), np.float32("nan"), rows)


def test_bots_that_null_what_gives_them_away_alert_for_that(detector, rng):
    hiding = without(game.profiles(game.BOTS["aimbot"], 200, rng), *GIVEAWAYS)
    assert detector.score(hiding).anomaly.all()
    first = [reasons[0] for reasons in detector.explain(hiding)]
    assert {reason.observed for reason in first} == {None}
    assert {reason.feature for reason in first} <= set(GIVEAWAYS)


def test_values_that_honest_producers_drop_do_not_hide_them(rng):
    def lossy(count):
        rows = game.players(count, rng)
        return np.where(rng.random(rows.shape) < 0.01, np.nan, rows)

    detector = ringfence.fit(lossy(30_000))
    assert detector.score(lossy(50_000)).anomaly.mean() < 0.002
    hiding = without(game.profiles(game.BOTS["aimbot"], 200, rng), *GIVEAWAYS)
    assert detector.score(hiding).anomaly.mean() > 0.95


def test_features_that_go_missing_together_are_not_unusual(rng):
    rows = rng.normal(size=(10_000, 10))
    rows[:300, :4] = np.nan
    detector = ringfence.fit(rows)
    assert detector.score(rows[:300]).anomaly.mean() < 0.02
    rows[-100:, 9] = np.nan
    assert detector.score(rows[-100:]).anomaly.all()


def test_a_row_with_hardly_any_values_has_no_score(detector, players):
    players[0], players[1, :8] = np.nan, np.nan
    with pytest.warns(UserWarning, match="2 rows lack most of their values"):
        scores = detector.score(players[:3])
    assert (
        np.isnan(scores.score).tolist() == np.isnan(scores.p_value).tolist() == [True, True, False]
    )


def test_a_feature_that_everybody_stops_sending_causes_no_flood(one_stream, detector, rng, bots):
    stream = one_stream
    detector.save(stream.settings.store)
    rows = without(game.players(6000, rng), "trades")
    blocks = [
        encode_block(rows[n : n + 500], entities=range(n, n + 500)) for n in range(0, 6000, 500)
    ]
    hiding = without(rows[:1], "accuracy")
    last = [*events(without(bots[:1], "trades"), "farmer"), *events(hiding, "hider")]
    stream.publish([*blocks, *last], [b"k"] * 14)
    assert stream.work(6002).total("drift") == 1
    alerts = {alert.entity: alert for alert in stream.alerts()}
    assert sum(entity in alerts for entity in range(1000, 6000)) < 25
    assert (alerts["hider0"].excused, alerts["hider0"].reasons[0].feature) == (
        ["trades"],
        "accuracy",
    )
    assert "Reproduced" in stream.run("appeal", alerts["farmer0"].alert_id).out

    assert stream.run("train").code == 0
    refitted = ringfence.load(stream.settings.store)
    assert refitted.score(without(game.players(20_000, rng), "trades")).anomaly.mean() < 0.002


def test_nor_does_it_in_a_file(detector, rng):
    detector.save("models")
    np.save("day.npy", without(game.players(5000, rng), "trades"))
    assert sum(row["anomaly"] == "true" for row in run("score", "day.npy").rows) < 25
