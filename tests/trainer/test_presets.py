"""One battery of checks over every preset, and the properties that the Deep SVDD paper proves."""

import msgspec
import numpy as np
import pytest
import torch

import ringfence
from ringfence.demo import digits
from ringfence_core.detector.blueprint import layer
from ringfence_core.sample import Sample
from ringfence_schemas.layout import Layout
from ringfence_trainer import PRESETS
from ringfence_trainer.fitting import Options
from ringfence_trainer.pipeline import CALIBRATION_SHARE, fit
from ringfence_trainer.recipes.paper import PaperSVDD, Schedule
from ringfence_trainer.sampling import sample_rows, split

ONES = digits.handwritten_ones()
ROWS = np.random.default_rng(0).normal(size=(1000, 6)).astype(np.float32)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_trains_stores_scores_explains_and_embeds(preset, rng):
    # On a few hundred rows this preset takes too few steps to learn anything reliably.
    count = 2000 if preset == "batchnorm-autoencoder" else 400
    ringfence.fit(ONES[:count], shape=digits.SHAPE, preset=preset).save("models")
    detector = ringfence.load("models")
    normal, noise = ONES[2200:], digits.noise(20, rng)
    result = detector.score(noise)
    assert np.median(result.score) > np.quantile(detector.score(normal).score, 0.9)
    assert (result.autoencoder is None) == ("svdd" in preset)
    assert (result.svdd is None) == ("autoencoder" in preset)
    assert detector.embed(noise).shape == (20, 2 if preset == "batchnorm-autoencoder" else 32)
    extreme = np.stack([np.full(784, value) for value in (0, np.inf, -3e38)])
    assert np.isfinite(detector.score(extreme).score).all()
    assert all(0 < reasons[0].share <= 1 for reasons in detector.explain(noise))
    if svdd := detector.model.networks.svdd:
        assert not [name for name in svdd.state_dict() if "bias" in name]
        assert svdd.centre.abs().min() >= 0.1


def test_the_same_seed_gives_the_same_model_and_leaves_torchs_own_alone():
    state = torch.get_rng_state()
    first, again, other = (
        ringfence.fit(ROWS, seed=s, device="cpu").score(ROWS).score for s in (1, 1, 2)
    )
    assert first.tolist() == again.tolist() != other.tolist()
    assert torch.equal(state, torch.get_rng_state())


def fitted(kind, objective="one-class", **options):
    schedule = Schedule(600, rate=0.01)
    return fit(ROWS, Layout(6), Options(recipe=kind(None, objective, schedule=schedule, **options)))


@pytest.mark.parametrize("nu", [0.05, 0.3])
def test_nu_bounds_the_share_outside_the_sphere(nu, rng):
    detector = fit(ROWS, Layout(6), Options(recipe=PaperSVDD(None, "soft-boundary", nu)))
    fresh = rng.normal(size=(5000, 6)).astype(np.float32)
    assert (detector.score(fresh).svdd > 0).mean() == pytest.approx(nu, rel=0.4)
    trained_on = split(
        sample_rows(Sample.of_rows(ROWS), Layout(ROWS.shape[1]), seed=0), CALIBRATION_SHARE
    )[-1].features
    assert nu - 0.01 < (detector.score(trained_on).svdd > 1e-6).mean() <= nu


class WithBias(PaperSVDD):
    def blueprint(self, preset, layout):
        plain = super().blueprint(preset, layout)
        return msgspec.structs.replace(plain, sphere=[*plain.sphere[:-1], layer("Linear", 64, 32)])


class WithZeroCentre(PaperSVDD):
    def contract(self, svdd, x, loop):
        svdd.centre.zero_()
        super().contract(svdd, x, loop)


class Diverging(PaperSVDD):
    def contract(self, svdd, x, loop):
        super().contract(svdd, x * torch.inf, loop)


@pytest.mark.parametrize(
    ("kind", "message"),
    [(WithBias, "collapsed"), (WithZeroCentre, "collapsed"), (Diverging, "not finite")],
)
def test_an_unsound_network_is_refused(kind, message):
    with pytest.raises(ringfence.RingfenceError, match=message):
        fitted(kind)


def test_the_papers_network_survives_the_training_that_collapses_those():
    scores = fitted(PaperSVDD).score(np.array([[0] * 5 + [1], [50] * 6], np.float32)).score
    assert scores[1] > scores[0]
