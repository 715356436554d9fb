"""Categories and segments, on simulated players."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ringfence
from ringfence.demo import game
from ringfence_core.detector import segments
from ringfence_core.sample import Sample
from ringfence_schemas.layout import Layout
from tests.harness import run

pytestmark = pytest.mark.filterwarnings("ignore:columns of")
RATE = 0.01
# How the region plays: each feature's factor.
FACTORS = np.resize([3, 0.4, 1, 2], len(game.FEATURES))


def players(count, rng):
    """A tenth play in another way, on a server of their own. The system says nothing."""
    is_other = rng.random(count) < 0.1
    rows = game.players(count, rng) * np.where(is_other[:, None], FACTORS, 1)
    system = rng.choice(["windows", "mac", "linux", "bsd"], count, p=[0.85, 0.12, 0.028, 0.002])
    frame = pd.DataFrame(rows, columns=game.FEATURES)
    return frame.assign(server=np.where(is_other, "asia", "europe"), system=system)


@pytest.fixture(scope="module")
def training():
    return players(30_000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def later():
    return players(100_000, np.random.default_rng(2))


@pytest.fixture(scope="module")
def with_categories(training):
    return ringfence.fit(training, alert_rate=RATE, device="cpu")


@pytest.fixture(scope="module")
def with_segments(training):
    return ringfence.fit(training, segment_by="server", alert_rate=RATE, device="cpu")


def budgets(detector, frame):
    return detector.score(frame).anomaly.mean() / RATE


def test_a_new_or_rare_value_is_mildly_unusual_and_causes_no_flood(with_categories, later):
    some = later[:30_000]
    assert with_categories.model.layout.categories[1].values == ("linux", "mac", "windows")
    assert 0.7 < budgets(with_categories, some) < 1.4
    for change in ({"system": "bsd"}, {"system": "new"}, {"server": "new"}):
        assert 1.2 < budgets(with_categories, some.assign(**change)) < 3
    assert budgets(with_categories, some.assign(system="linux")) < 3


def test_reasons_name_a_new_value_and_one_that_does_not_suit_the_numbers(with_categories, later):
    (reasons,) = with_categories.explain(later[:1].assign(system="TempleOS"))
    assert ("system", "TempleOS") in [(each.feature, each.observed) for each in reasons]
    visitors = later[later.server == "asia"][:300].assign(server="europe")
    flagged = visitors[with_categories.score(visitors).anomaly]
    firsts = [reasons[0] for reasons in with_categories.explain(flagged)]
    named = [(r.feature, r.observed, r.expected) == ("server", "europe", "asia") for r in firsts]
    assert len(flagged) > 150 and np.mean(named) > 0.6


def test_each_segment_keeps_to_the_rate_and_a_new_one_falls_back_on_the_whole(with_segments, later):
    for _, own in later.groupby("server"):
        assert 0.7 < budgets(with_segments, own) < 1.4
    for server in ("new", None):
        assert 0.7 < budgets(with_segments, later[:30_000].assign(server=server)) < 1.4


def test_a_bot_that_is_normal_for_another_segment_is_caught(with_segments, later):
    visitors = later[later.server == "asia"][:500]
    assert with_segments.score(visitors.assign(server="EUROPE")).anomaly.mean() > 0.5
    expected = with_segments.reconstruct(visitors)[:, 0]
    assert np.median(expected / visitors.iloc[:, 0]) == pytest.approx(1, abs=0.1)


def test_a_sender_cannot_make_segments_without_bound(rng, monkeypatch):
    def count(names, entities):
        sample = Sample.of_rows(rng.random((6000, 2), np.float32), entities, segments=names + 1)
        found = segments.Segments.of(sample, Layout(2))
        return len(found.hashes) if found else 0

    numbers = np.arange(6000)
    assert count(numbers, numbers) == count(numbers % 3, numbers % 50) == 0
    monkeypatch.setattr(segments, "MAX_SEGMENTS", 10)
    assert count(numbers % 30, numbers) == 10


def test_the_queue_gives_a_segment_or_an_uncommon_value_no_more_than_its_share(training):
    frame = training[:4000]
    cases = ringfence.triage(frame, segment_by="server").cases(100)
    assert 2 <= sum(case.segment == "asia" for case in cases) <= 22
    assert frame.system[[case.entity for case in cases]].isin(["linux", "bsd"]).sum() <= 12


def test_a_stream_is_trained_scored_appealed_and_refitted(one_stream, training, later):
    stream = one_stream
    stream.values |= {"segment_by": "server", "alert_rate": RATE, "carry_fields": "build"}
    visitor = later[later.server == "asia"][:30].assign(server="europe", system="TempleOS")
    frame = pd.concat([training[:3000], visitor], ignore_index=True).assign(build=7)
    frame["player"] = [f"p{n}" for n in range(len(frame))]
    frame[:3000].to_csv("history.csv", index=False)
    assert stream.run("replay", "history.csv", "--as-live-events").code == 0
    assert stream.run("train").code == 0
    stream.publish([json.dumps(each).encode() for each in frame[3000:].to_dict("records")])
    stream.work(len(frame))

    results = {each.entity: each for each in stream.results()}
    in_python = ringfence.load(stream.settings.store).score(frame).score
    np.testing.assert_allclose([results[name].score for name in frame.player], in_python, atol=1e-3)
    assert [results[name].segment for name in frame.player] == frame.server.tolist()
    assert not any(each.replay for each in results.values())
    alert = next(each for each in stream.alerts() if each.features["system"] == "TempleOS")
    assert (alert.segment, alert.fields) == ("europe", {"build": 7})
    assert "Reproduced" in stream.run("appeal", alert.alert_id).out

    case = json.loads(stream.run("cases", "--format", "jsonl").out.splitlines()[0])
    assert (case["segment"], case["fields"]) == (results[case["entity"]].segment, {"build": 7})
    assert stream.run("label", "anomalous", alert.entity).code == 0
    assert '"segment": "europe"' in stream.run("verdicts", "--format", "jsonl").out
    assert stream.run("train").code == 0
    Path("visitors.csv").write_text(visitor.to_csv(index=False))
    assert run("backtest", "visitors.csv", "--store", stream.settings.store).code == 0
