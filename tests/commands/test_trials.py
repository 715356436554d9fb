"""Trying a model without serving it, and commands that must stay light."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import ringfence
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas import encode_event
from tests.harness import events, run


def test_a_trial_is_stored_but_not_served_and_can_be_compared_across_stores(detector, players):
    live = detector.save("models")
    np.save("day.npy", players)
    trial = run("train", "--from", "day.npy", "--no-promote")
    store = ModelStore("models")
    assert (trial.code, store.current(), store.last_refit()) == (0, live, None)
    ringfence.load("models", trial.out.strip()).save("elsewhere")
    compared = run("backtest", "day.npy", "--against", "elsewhere")
    assert f"Baseline model {ModelStore('elsewhere').current()}" in compared.out


def test_a_ban_list_that_is_given_again_stores_only_what_has_changed(one_stream, detector, bots):
    stream, store = one_stream, VerdictStore(one_stream.settings.store)
    detector.save(stream.settings.store)
    stream.publish(events(bots))
    Path("bans.txt").write_text("e0\ne1\nstranger\n")
    for _ in range(2):
        outcome = stream.run("label", "anomalous", "--from", "bans.txt")
        assert len(store.read()) == len(stream.read(stream.settings.feedback_topic)) == 3
    assert "Already anomalous, and left as they were: 3" in outcome.out
    assert stream.run("label", "normal", "e1").code == 0
    stream.publish([encode_event(bots[0], entity="stranger")])
    outcome = stream.run("label", "anomalous", "--from", "bans.txt")
    assert "overruled the list on 1, and that stands: e1" in outcome.out
    later = [(each.entity, each.label, bool(each.examples)) for each in store.read()[3:]]
    assert later == [("e1", "normal", True), ("stranger", "anomalous", True)]


def test_commands_that_need_no_model_do_not_import_torch():
    commands = "alerts", "dead_letters", "label", "models", "record", "replay", "verdicts"
    imports = "".join(f"import ringfence.cli.commands.{name}; " for name in commands)
    code = f"{imports}import sys; print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_ban_list_that_matches_nobody_is_an_error():
    Path("day.csv").write_text(
        "player,hours\n" + "".join(f"{n},{n % 7}\n" for n in range(1030, 1060))
    )
    Path("bans.txt").write_text("\n".join(map(str, range(5))))
    label = "label", "anomalous", "--from", "bans.txt", "--events", "day.csv"
    assert "matches nobody" in run(*label).err
    assert not VerdictStore("models").read()
    assert run(*label, "--allow-unseen").code == 0
    Path("bans.txt").write_text("1038.0\n7\n8\n9\n10\n")
    assert "No events were found yet for 4" in run(*label).out
