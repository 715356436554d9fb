import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import ringfence
from ringfence.backtest.charts import figures
from ringfence.backtest.judgement import judge
from ringfence.backtest.outcome import run_model
from ringfence.demo import digits, game
from ringfence.files import open_file
from ringfence_core.store.models import ModelStore
from ringfence_core.store.seen import Seen
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas import encode_block
from ringfence_schemas.messages import Verdict
from tests.harness import events, run

MARKUP = "<img src=x onerror=alert(1)>"
OLD, NEW = [f"old{n}" for n in range(40)], [f"new{n}" for n in range(10)]


@pytest.fixture
def day(detector, players, bots):
    frame = pd.DataFrame(np.concatenate([bots, players]), columns=game.FEATURES)
    frame["player"] = [MARKUP, *(f"p{n}" for n in range(1, len(frame)))]
    frame["time"] = pd.date_range("2027-01-01", periods=len(frame), freq="min")
    frame["label"] = frame.index < 25
    frame.to_csv("day.csv", index=False)
    return detector.save("models")


def accounts(prefix, rows):
    frame = pd.DataFrame(rows, columns=game.FEATURES)
    return frame.assign(player=[f"{prefix}{n}" for n in range(len(rows))])


def ban(*entities):
    Path("bans.txt").write_text("\n".join(entities))
    return "--banned", "bans.txt"


def give_verdicts(label, *entities, **fields):
    VerdictStore("models").add([Verdict(label, entity=each, **fields) for each in entities])


@pytest.fixture
def history(rng):
    """Players and 40 old bots. In later.csv those bots are back, with 10 that look like players."""

    def farmers():
        return accounts("old", game.profiles(game.BOTS["gold farmer"], 40, rng))

    hidden, honest = accounts("new", game.players(10, rng)), accounts("p", game.players(300, rng))
    later = pd.concat([farmers(), hidden, honest])
    later.assign(label=~later.player.str.startswith("p")).to_csv("later.csv", index=False)
    frame = pd.concat([farmers(), accounts("p", game.players(2000, rng))], ignore_index=True)
    frame.assign(label=frame.index < 40).to_csv("history.csv", index=False)
    return frame


@pytest.fixture
def page(program):
    """Opens the report in a real browser, which must fetch nothing else and meet no error."""
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        tab, surprises = browser.new_page(), []
        for event in ("request", "console", "dialog"):
            tab.on(event, lambda what: surprises.append(getattr(what, "url", what)))

        def opened():
            url = Path("backtest.html").resolve().as_uri()
            tab.goto(url)
            assert [each for each in surprises if not str(each).startswith("data:")] == [url]
            assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            return tab

        yield opened


def test_a_recording_gives_the_alerts_that_the_live_worker_gave(
    one_stream, detector, players, bots
):
    detector.save(one_stream.settings.store)
    one_stream.publish([*events(players), b"junk", encode_block(bots)])
    one_stream.work(1021)
    one_stream.run("record", "day.rec")
    assert (
        "1 records not scored" in one_stream.run("backtest", "day.rec", "--alerts", "a.jsonl").out
    )
    offline = {a["alert_id"]: a for a in map(json.loads, Path("a.jsonl").read_text().splitlines())}
    live = {alert.alert_id: msgspec.to_builtins(alert) for alert in one_stream.alerts()}
    assert len(live) >= 20
    assert offline.keys() == live.keys()
    for name, alert in live.items():
        assert offline[name]["score"] == pytest.approx(alert["score"], rel=1e-4)
        assert offline[name]["source"] == alert["source"]


@pytest.mark.usefixtures("day")
def test_limits_set_the_exit_code():
    assert run("backtest", "day.csv", "--min-recall", 0.8, "--max-alert-rate", 0.05).code == 0
    assert run("backtest", "day.csv", "--min-recall", 0.9).code == 4
    assert run("backtest", "day.csv", "--max-alert-rate", 0.01).code == 4
    Path("bans.txt").write_text("p1\np2\n")
    assert run("backtest", "day.csv", "--banned", "bans.txt", "--min-recall", 1).code == 0
    assert (
        "needs labelled" in run("backtest", "day.csv", "--ignore", "label", "--min-recall", 0).err
    )


@pytest.mark.parametrize("route", ["verdicts", "label column", "Python"])
def test_recall_leaves_out_the_bans_that_the_model_was_trained_with(history, route):
    if route == "verdicts":
        run("label", "anomalous", *OLD, "--events", "history.csv")
        run("train", "--from", "history.csv")
    elif route == "label column":
        run("train", "--from", "history.csv", "--label", "label")
    else:
        ringfence.fit(history[40:], history[:40]).save("elsewhere")
        ringfence.load("elsewhere").save("models")
    result = run("backtest", "later.csv", *ban(*OLD, *NEW), "--min-recall", 0.5)
    assert "Recall on unseen bans: 0.0% (0 of 10)" in result.out
    assert "seen in training 40," in result.out
    assert "named no entity" not in result.out
    assert result.code == 4
    assert "Recall on unseen anomalies: 0.0% (0 of 10)" in run("backtest", "later.csv").out
    assert "310 events, 10 of them anomalies" in run("evaluate", "later.csv").out
    result = run("backtest", "later.csv", *ban(*OLD), "--min-recall", 0.5)
    assert result.code == 1
    assert "trained with all the bans in the file (40)" in result.err


def test_anomalies_without_entities_are_recognised_by_their_values(history):
    history.drop(columns="player").assign(label=history.index < 40).to_csv("rows.csv", index=False)
    run("train", "--from", "rows.csv", "--label", "label")
    assert "trained with all the bans" in run("backtest", "history.csv", *ban(*OLD)).out
    assert "add --split" in run("evaluate", "rows.csv").err
    # The first rows of another file are other events, though they have the same numbers.
    out = run("backtest", "later.csv", "--ignore", "player").out
    assert "(40 of 50)" in out
    assert "named no entity" in out


def test_two_models_are_judged_on_the_same_bans_and_picks(history, detector):
    earlier = detector.save("models")
    run("label", "anomalous", *OLD[:30], "--events", "history.csv")
    give_verdicts("normal", "new0", *(f"p{n}" for n in range(20)), ts=1, chance=0.01)
    run("train", "--from", "history.csv")
    (later,) = set(ModelStore("models").versions()) - {earlier}
    give_verdicts("normal", *(f"p{n}" for n in range(20, 23)), ts=2, chance=0.01)
    out = run("backtest", "later.csv", *ban(*OLD, *NEW), "--model", earlier, "--against", later).out
    # One of the 20 was cleared before the refit and banned after it, so its ban is unseen.
    assert out.count(" of 20)") == 2
    assert out.count("(too few picks)") == 4
    assert "decided after training: 3." in Path("backtest.html").read_text()


def test_a_format_1_model_has_seen_the_verdicts_that_are_older():
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1", ".", dirs_exist_ok=True)
    store = ModelStore("models")
    created = int(1000 * store.manifest(store.current()).created.timestamp())
    accounts("p", ringfence.load("models").model.reference.features[:9]).to_csv("day.csv")
    give_verdicts("anomalous", "p0", "p1", ts=created - 1)
    # Publishing the whole ban list again does not make its old entries new.
    give_verdicts("anomalous", "p0", "p1", "p2", ts=created + 1)
    assert "(0 of 1)" in run("backtest", "day.csv", *ban("p0", "p1", "p2")).out


def test_the_record_of_a_long_ban_list_is_small_and_names_nobody(detector):
    names = [f"cheater-{n}" for n in range(50_000)]
    model = replace(detector.model, seen=Seen.of(None, names))
    version = ringfence.Detector(model).save("models")
    content = Path(f"models/versions/{version}/seen.safetensors").read_bytes()
    assert len(content) < 210_000
    assert b"cheater" not in content
    assert ModelStore("models").seen(version).with_any_label([*names, "x"]).sum() == 50_000


def test_only_cleared_entities_are_false_alerts_and_each_counts_once(detector, bots, players, page):
    detector.save("models")
    calm = players[detector.score(players).score < 2]
    frames = [accounts("b", bots), accounts("b", bots[:10]), accounts("b", calm[:3])]
    pd.concat([*frames, accounts("p", calm)]).to_csv("day.csv", index=False)
    give_verdicts("normal", "b0", "b4", "b5", "p1")
    out = run("backtest", "day.csv", *ban("b0", "b1", "b2", "p0", "absent")).out
    assert "75.0% (3 of 4)" in out
    assert "false alerts 2, unexamined 15" in out
    assert "not the share of all bots" in out
    assert "no exploring pick" in out
    cells = page().locator("#labels td").all_inner_texts()
    assert cells == ["Current", "75.0% (3 of 4)", "2", "15"]


def test_exploring_picks_give_estimates(detector, bots, players, page):
    detector.save("models")
    calm = players[detector.score(players).score < 2][:400]
    pd.concat([accounts("b", bots), accounts("p", calm)]).to_csv("day.csv", index=False)
    # Of 50 draws, 10 hit flagged bots. 5 hit passed bots, and each stands for 500 / 50 of those.
    give_verdicts("anomalous", *(f"b{n}" for n in range(10)), ts=1, chance=0.02)
    give_verdicts("anomalous", *(f"p{n}" for n in range(5)), ts=2, chance=0.002)
    give_verdicts("normal", *(f"p{n}" for n in range(5, 40)), ts=0, chance=0.002)
    # A ban list that is published later does not erase the picks on it.
    give_verdicts("anomalous", *(f"p{n}" for n in range(5)), ts=3)
    assert "(about 50)" in run("backtest", "day.csv").out
    _, precision, missed = page().locator("#estimates td").all_inner_texts()
    assert precision.endswith("to 100% (about 100%)")
    assert missed.endswith("(about 50)")


@pytest.mark.usefixtures("day")
@pytest.mark.parametrize(
    "bans", ["why,nick\nx,p1", "player,nick\np900,p1", "why,player\nx,p1", "nick\np1", "p1"]
)
def test_the_ban_list_honours_the_entity_option(bans):
    pd.read_csv("day.csv").rename(columns={"player": "nick"}).to_csv("day.csv", index=False)
    assert "(1 of 1)" in run("backtest", "day.csv", *ban(bans), "--entity", "nick").out


@pytest.mark.usefixtures("day")
@pytest.mark.parametrize("bans", ["nobody", "player"])
def test_a_ban_list_that_matches_nobody_is_an_error(bans):
    result = run("backtest", "day.csv", *ban(bans))
    assert result.code == 1
    assert "matches nobody" in result.err
    assert not Path("backtest.html").exists()


@pytest.mark.usefixtures("day")
@pytest.mark.parametrize("bans", [None, {"p1", "p30"}])
def test_legends_stay_off_the_charts(detector, bans):
    outcome = run_model(open_file(Path("day.csv")), detector.model, read_labels=True)
    outcomes = {"Candidate": outcome, "Baseline": outcome}
    drawn = dict(figures(outcomes, judge(outcomes, bans, {})))
    assert len(drawn) == 4
    for figure in drawn.values():
        figure.draw_without_rendering()
        box = figure.legends[0].get_window_extent()
        assert not box.overlaps(figure.axes[0].bbox)
        assert box.x0 >= 0


def test_the_report_compares_two_versions_and_keeps_users_text_as_text(day, page, rng):
    with_bots = [game.players(3000, rng), game.profiles(game.BOTS["gold farmer"], 2000, rng)]
    fooled = ringfence.fit(np.concatenate(with_bots), feature_names=game.FEATURES).save("models")
    assert run("backtest", "day.csv", "--model", day, "--against", "current").code == 0
    report = page()
    names = report.locator("#summary .role, #summary .version").all_inner_texts()
    assert names == ["Candidate", day, "Current", fooled]
    assert report.locator("body").inner_text().count(day) == 1
    assert report.locator("img.chart").count() == 4
    assert report.get_by_text("Alert budget against catches").count() == 2
    assert int(report.get_by_text("Newly flagged:").inner_text().split()[-1]) >= 19
    assert MARKUP in report.locator(".entity").all_inner_texts()


def test_the_report_shows_an_image_its_reconstruction_and_the_error(page, rng):
    ones = digits.handwritten_ones()
    ringfence.fit(ones[:600], shape=digits.SHAPE).save("models")
    np.save("day.npy", np.concatenate([ones[600:700], digits.letters_a(3, rng)]))
    assert run("backtest", "day.npy", "--alert-rate", 0.02).code == 0
    assert page().locator("figcaption").all_inner_texts()[:3] == [
        "Input",
        "Reconstruction",
        "Error",
    ]
