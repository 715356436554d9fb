"""A shadow model is compared with the live one, and never harms it."""

import threading

import numpy as np
import pytest

import ringfence
from ringfence.demo import game
from ringfence_core.scoring import StreamScorer
from ringfence_core.shadow import compare_shadow
from ringfence_core.store.documents import Training
from ringfence_core.store.models import ModelStore
from tests.console.support import Site
from tests.harness import events, until


@pytest.fixture(scope="module")
def lenient():
    """It takes gold farmers for normal."""
    rng = np.random.default_rng(3)
    rows = np.vstack([game.players(2000, rng), game.profiles(game.BOTS["gold farmer"], 1000, rng)])
    return ringfence.fit(rows, feature_names=game.FEATURES, device="cpu")


@pytest.fixture
def on_trial(one_stream, detector, lenient, players, bots):
    store = ModelStore(one_stream.settings.store)
    detector.save(one_stream.settings.store)
    assert (
        one_stream.run("models", "shadow", store.add(lenient.model, Training("Python"))).code == 0
    )
    one_stream.publish([*events(players), *events(bots, "bot")])
    return one_stream


def test_both_are_scored_and_compared_but_only_the_live_one_is_published(
    on_trial, detector, lenient, players, bots
):
    stream, rows = on_trial, np.vstack([players, bots])
    assert "No worker has reported" in stream.run("models", "shadow").out
    with stream.worker() as handled:
        handled(len(rows))
        until(lambda: compare_shadow(stream.settings).live.events == len(rows))
    assert {result.model for result in stream.results()} == {detector.version}
    assert stream.run("label", "anomalous", "bot0", "bot1").code == 0

    found = compare_shadow(stream.settings)
    for side, model in ((found.live, detector), (found.shadow, lenient)):
        assert side.alert_rate == pytest.approx(model.score(rows).anomaly.mean())
    assert (found.banned, found.live.banned, found.shadow.banned) == (2, 2, 0)
    assert "bot7" in found.live.examples and "bot7" in stream.run("models", "shadow").out
    with Site(stream) as site:
        assert site.get("/api/models/shadow")["live"]["only_here"] == found.live.only_here
        assert "entity=bot7" in site.admin.get("/models").text
        site.post(f"/api/models/{lenient.version}/promote")
    assert "no version is in the shadow" in stream.run("models", "shadow").err


@pytest.mark.parametrize("hangs", [True, False])
def test_a_shadow_that_hangs_or_fails_does_not_harm_live_scoring(on_trial, monkeypatch, hangs):
    reached, released = threading.Event(), threading.Event()

    def broken(*_):
        reached.set()
        if hangs:
            released.wait(120)
        raise MemoryError

    monkeypatch.setattr(StreamScorer, "score_again", broken)
    with on_trial.worker() as handled:
        assert reached.wait(60)
        assert handled(1020).total("events_total") == 1020
        released.set()
    assert len(on_trial.results()) == 1020


def test_the_comparison_tells_of_events_that_the_shadow_cannot_read(on_trial, players):
    stream, names = on_trial, [f"other_{name}" for name in game.FEATURES]
    other = ringfence.fit(players[:300, :5], feature_names=names[:5], alert_rate=0.1).model
    store = ModelStore(stream.settings.store)
    store.start_trial(store.add(other, Training("Python")))
    with stream.worker() as handled:
        handled(1020)
        until(lambda: "could not read 1,020" in stream.run("models", "shadow").out)
