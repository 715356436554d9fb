import json
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import ringfence
from ringfence.demo import digits, game
from ringfence_schemas import encode_block
from tests.harness import events, run

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def day(detector, players, bots):
    frame = pd.DataFrame(np.concatenate([bots, players]), columns=game.FEATURES)
    frame["player"] = [MARKUP, *(f"p{n}" for n in range(1, len(frame)))]
    frame["time"] = pd.date_range("2027-01-01", periods=len(frame), freq="min")
    frame["label"] = frame.index < 25
    frame.to_csv("day.csv", index=False)
    return detector.save("models")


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


def test_the_report_compares_two_versions_and_keeps_users_text_as_text(day, page, rng):
    with_bots = [game.players(3000, rng), game.profiles(game.BOTS["gold farmer"], 2000, rng)]
    fooled = ringfence.fit(np.concatenate(with_bots), feature_names=game.FEATURES).save("models")
    assert run("backtest", "day.csv", "--model", day, "--against", "current").code == 0
    report = page()
    assert [
        day in text or fooled in text for text in report.locator("#summary tr").all_inner_texts()
    ] == [0, 1, 1]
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
