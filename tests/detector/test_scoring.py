import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ringfence
from ringfence.demo import game
from ringfence_core.detector.calibration import Calibration
from ringfence_core.scoring import StreamScorer
from ringfence_schemas import encode_block
from tests.harness import records_of

ANY_ROWS = arrays(np.float32, st.tuples(st.integers(1, 40), st.just(len(game.FEATURES))))
CROWD = game.players(3000, np.random.default_rng(2))


@given(ANY_ROWS, st.integers(0, len(CROWD)))
def test_a_score_is_finite_and_does_not_depend_on_its_batch(detector, rows, place):
    alone = detector.model.score(rows)
    among = detector.model.score(np.insert(CROWD, place, rows, axis=0))
    assert np.isfinite([alone.score, alone.autoencoder, alone.svdd]).all()
    assert ((alone.p_value > 0) & (alone.p_value <= 1)).all()
    np.testing.assert_allclose(alone.score, among.score[place : place + len(rows)], 1e-4, 1e-5)


def test_reasons_by_slope_do_not_depend_on_their_batch(players):
    detector = ringfence.fit(players[:200], preset="deep-svdd", alert_rate=0.1)
    among, alone = detector.explain(players)[:5], detector.explain(players[:5])
    for tall, short in zip(among, alone, strict=True):
        assert [r.share for r in tall] == pytest.approx([r.share for r in short], abs=1e-3)


@pytest.mark.parametrize("rate", [0.01, 0.001])
def test_fresh_normal_rows_alert_at_about_the_chosen_rate(detector, rng, rate):
    p_values = detector.score(game.players(200_000, rng)).p_value
    assert rate / 3 < (p_values < rate).mean() < rate * 2.5


def test_a_second_model_scores_a_batch_by_its_own_features(detector, players):
    narrow = ringfence.fit(players[:, :0:-1], feature_names=game.FEATURES[:0:-1])
    records = records_of(encode_block(players, names=game.FEATURES))
    for first in (detector, narrow):
        scored = StreamScorer(first.model).score(records)
        for second, rows in [(detector.model, players), (narrow.model, players[:, :0:-1])]:
            again = StreamScorer(second).score_again(scored)
            np.testing.assert_allclose(again.scores.score, second.score(rows).score, 1e-4)


def test_bots_are_caught(detector, bots):
    assert detector.score(bots).anomaly.all()


def test_the_score_keeps_rising_as_a_feature_goes_to_infinity(detector, players):
    rows = np.tile(players[0], (5, 1))
    rows[:, 0] = [100, 1e3, 1e6, 1e9, np.inf]
    result = detector.score(rows)
    assert result.anomaly.all()
    assert (np.diff(result.score) > 0).all()


def test_an_extreme_feature_is_the_first_reason_in_the_users_units(detector, players):
    place = game.FEATURES.index("reaction_ms")
    players[:, place] = 5000
    first = [reasons[0] for reasons in detector.explain(players)]
    assert np.mean([reason.feature == "reaction_ms" for reason in first]) > 0.95
    assert first[0].observed == 5000
    assert 100 < np.median([reason.expected for reason in first]) < 600


@given(arrays(np.float64, st.integers(2, 400), elements=st.floats(-20, 20)))
def test_calibration_rises_strictly_between_its_rows_and_past_them(held_out):
    calibration = Calibration.fit([held_out], np.arange(len(held_out)))
    score = calibration([np.linspace(-100, 100, 2001)])
    assert (np.diff(score) > 0).all()
    assert 0 < score[0] < score[-1] < 300
    assert calibration.size == len(held_out)


def test_rows_that_tie_share_the_p_value_of_the_whole_tie():
    calibration = Calibration.fit([np.repeat([0.0, 1.0], [9000, 1000])], np.arange(10_000))
    assert 10 ** -calibration([np.array([1.0])])[0] == pytest.approx(0.1, rel=0.01)


def test_the_same_scores_from_fewer_entities_give_a_more_cautious_threshold(rng):
    raw = np.sort(rng.normal(0, 0.3, 20_000))
    many, few = (Calibration.fit([raw], np.arange(20_000) // events) for events in (1, 100))
    threshold = [np.quantile(raw, [0.999])]
    assert 10 ** -many(threshold)[0] == pytest.approx(0.001, rel=0.1)
    assert 10 ** -few(threshold)[0] > 0.002
    assert (many.size, few.size) == (20_000, 200)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_a_gpu_without_one_is_a_clear_error(players):
    with pytest.raises(ringfence.RingfenceError, match="cuda, but torch finds none"):
        ringfence.fit(players, device="cuda")
