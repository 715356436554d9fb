"""Real profiles either train sensibly or get a clear message."""

import numpy as np
import pytest

import ringfence


def spoiled(rows, value, share, rng):
    return np.where(rng.random(rows.shape) < share, value, rows)


KINDS = {
    "heavy tails": lambda rng, n: rng.pareto(1.2, (n, 6)),
    "zero-heavy counts": lambda rng, n: rng.poisson(20, (n, 6)) * (rng.random((n, 6)) < 0.05),
    "duplicates": lambda rng, n: np.eye(6)[rng.integers(6, size=n)],
    "missing values": lambda rng, n: spoiled(rng.normal(size=(n, 6)), np.nan, 0.1, rng),
    "an empty column": lambda rng, n: rng.normal(size=(n, 6)) * [1, 1, 1, 1, 1, np.nan],
    "one feature": lambda rng, n: rng.normal(size=(n, 1)),
    "vast and tiny units": lambda rng, n: rng.normal(size=(n, 3)) * [1, 1e20, 1e-20],
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_normal_rows_pass_and_an_extreme_one_alerts(make, rng):
    detector = ringfence.fit(make(rng, 3000), alert_rate=0.01)
    fresh = make(rng, 5000).astype(float)
    assert detector.score(fresh).anomaly.mean() < 0.025
    fresh[:, 0] = 1e9
    assert detector.score(fresh[np.isnan(fresh).mean(axis=1) <= 0.5]).anomaly.all()


def test_infinities_and_an_absurd_value_in_training_do_not_raise_the_threshold(rng):
    rows = spoiled(rng.normal(size=(600, 4)), np.inf, 0.02, rng)
    rows[:2, 0] = 1e30
    result = ringfence.fit(rows, alert_rate=0.05).score([[8, 0, 0, 0], [np.inf, 0, 0, 0], [0] * 4])
    assert result.anomaly.tolist() == [True, True, False]


def test_a_constant_feature_alerts_when_it_moves_and_not_when_it_rounds(rng):
    def rows(constants):
        return np.column_stack(
            [np.random.default_rng(1).normal(size=(3000, 4)), [constants] * 3000]
        )

    detector = ringfence.fit(rows([0, 1000]), alert_rate=0.01)
    assert detector.score(rows([1e-7, 1000.0001])).anomaly.mean() < 0.02
    assert detector.score(rows([0.1, 1000])).anomaly.all()
    assert detector.score(rows([0, 1010])).anomaly.all()


def test_4096_features(rng):
    rows = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4096))
    detector = ringfence.fit(rows[:250], alert_rate=0.05)
    assert detector.score(rows[250:]).anomaly.mean() < 0.3
    assert detector.score(3 * rng.normal(size=(5, 4096))).anomaly.all()


@pytest.mark.parametrize("noise", [0, 0.1])
def test_one_odd_feature_among_hundreds_alerts_and_is_the_reason(rng, noise):
    rows = rng.normal(size=(6000, 5)) @ rng.normal(size=(5, 500))
    training, normal, odd = np.split(rows + rng.normal(0, noise, rows.shape), [5000, 5900])
    ringfence.fit(training, alert_rate=0.01).save("models")
    detector, places = ringfence.load("models"), rng.integers(500, size=len(odd))
    odd[range(len(odd)), places] = 14 * training.std(axis=0)[places]
    assert detector.model.blueprint.projection
    assert detector.score(normal).anomaly.mean() < 0.03
    assert detector.score(odd).anomaly.mean() > 0.95
    assert [reasons[0].feature for reasons in detector.explain(odd)] == places.tolist()
    assert np.abs(detector.reconstruct(normal) - normal).mean() < 0.2 * np.abs(normal).mean()
    extreme = np.stack([np.full(500, value) for value in (0, np.inf, -3e38)])
    assert np.isfinite(detector.score(extreme).score).all()


def test_the_values_that_stand_in_for_missing_ones_in_wide_rows_raise_no_alerts(rng):
    rows = rng.normal(size=(6000, 8)) @ rng.normal(size=(8, 260)) + rng.normal(0, 0.1, (6000, 260))
    model, normal = ringfence.fit(rows[:5000]).model, rows[5000:].astype(np.float32)
    excused = np.ones(260, bool)
    for share in (0.005, 0.05, 0.25):
        holed = np.where(rng.random(normal.shape) < share, np.nan, normal)
        assert model.score(holed, excused).anomaly.mean() < 0.01
    holed[:, 7] = 14 * rows[:, 7].std()
    assert model.score(holed, excused).anomaly.all()
    assert {reasons[0].feature for reasons in model.explain(holed, excused)} == {7}


def test_wide_rows_of_many_factors_keep_their_correlations(rng):
    rows = np.repeat(rng.normal(size=(4000, 100)), 3, axis=1) + rng.normal(0, 0.1, (4000, 300))
    training, normal, mixed = np.split(rows, [3000, 3500])
    mixed[:, ::3] = rng.permutation(mixed[:, ::3])
    scores = ringfence.fit(training).score
    assert np.median(scores(mixed).score) > np.quantile(scores(normal).score, 0.9)


def test_wide_rows_that_are_nearly_all_idle_still_show_an_odd_feature(rng):
    rows = np.exp(rng.normal(size=(5000, 8)) @ rng.normal(size=(8, 300)) / 6)
    odd = rows[:50].copy()
    odd[:, 7] = 1e4
    rows[rng.random(5000) < 0.93] = 0
    assert ringfence.fit(rows, alert_rate=0.01).score(odd).anomaly.mean() > 0.8


def test_twenty_rows_train_with_a_warning(rng):
    with pytest.warns(UserWarning, match="5 calibration entities are too few.*needs 1,000"):
        detector = ringfence.fit(rng.normal(size=(20, 3)))
    assert detector.score([[1e4, 0, 0], [0, 0, 0]]).anomaly.tolist() == [True, False]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.eye(19), {}, "at least 20"),
        (np.ones((50, 3)), {}, "all the same"),
        ([["a", "b"]] * 30, {}, "must be numbers"),
        (np.eye(30), {"shape": (1, 5, 5)}, "channels, height and width of 30"),
        (np.eye(30), {"feature_names": ["a"] * 30}, "30 features are named 'a'"),
        (np.eye(30), {"feature_names": ["a"]}, "have 30 features"),
        (np.eye(30), {"preset": "best"}, "no preset 'best'"),
    ],
)
def test_what_cannot_be_learned_is_named(rows, options, message):
    with pytest.raises(ringfence.RingfenceError, match=message):
        ringfence.fit(rows, **options)
