import logging
import re
import subprocess
import sys
from pathlib import Path

import pytest
import structlog

from ringfence_core.logs import configure_logging
from ringfence_schemas import encode_event
from tests.harness import RINGFENCE, run


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "ringfence", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "worker" in done.stdout
    assert "pydantic" in done.stderr
    assert "torch" not in done.stderr


@pytest.mark.parametrize("command", [["label", "normal", "ann"], ["appeal", "unknown"]])
def test_commands_import_torch_only_to_score(one_stream, detector, players, command):
    detector.save(one_stream.settings.store)
    one_stream.publish([encode_event(players[0], entity="ann")])
    one_stream.publish([], topic=one_stream.settings.anomalies_topic)
    program = [sys.executable, "-X", "importtime", "-m", "ringfence", *command, *one_stream.flags()]
    done = subprocess.run(program, capture_output=True, text=True, check=False)
    assert "has no alert" in done.stderr if "appeal" in command else done.returncode == 0
    assert "torch" not in done.stderr


def test_a_client_that_repeats_itself_is_logged_once(capsys):
    configure_logging("info")
    for attempt in range(50):
        logging.getLogger("librdkafka").error("Connection refused (after %dms)", attempt)
        structlog.get_logger().warning("reconnecting")
    logged = capsys.readouterr().err
    # Twice, if the minute turned.
    assert logged.count("Connection refused") in (1, 2)
    assert logged.count("reconnecting") == 50


def test_a_flag_beats_a_variable_which_beats_the_env_file(monkeypatch):
    Path("rows.csv").write_text("a\n1\n")
    Path(".env").write_text("RINGFENCE_STORE=from-file\nOTHER_PROGRAM=1\n")
    assert "from-file holds no model" in run("score", "rows.csv").err
    monkeypatch.setenv("RINGFENCE_STORE", "from-variable")
    assert "from-variable holds no model" in run("score", "rows.csv").err
    assert "from-flag holds no model" in run("score", "rows.csv", "--store", "from-flag").err


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("RINGFENCE_ALERT_RATE", "5", "RINGFENCE_ALERT_RATE: Input should be less than 1"),
        ("RINGFENCE_WINDOW", "24", "a number and a unit"),
        ("RINGFENCE_SCORES_TOPIC", "inputs", "RINGFENCE_INPUT_TOPIC and RINGFENCE_SCORES_TOPIC"),
        ("RINGFENCE_BOOTSTRAP_SERVERS", "127.0.0.1:abc", "give host:port"),
        ("RINGFENCE_INPUT_TOPIC", "a b", "use letters, digits"),
        ("RINGFENCE_TRAIN_AT", "3am", "such as 03:00"),
        ("RINGFENCE_ALERT_RAET", "0.1", "is it RINGFENCE_ALERT_RATE?"),
    ],
)
def test_a_bad_setting_gets_one_line(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    outcome = run("score", "rows.csv")
    assert outcome.code == 1
    assert message in outcome.err
    assert outcome.err.count("\n") == 1


@pytest.mark.parametrize(
    "arguments",
    [[], ["--dataset", "mnist", "--kafka-client", "kafka-python"]],
    ids=["game", "mnist"],
)
def test_the_demo_catches_its_anomalies(arguments):
    out = subprocess.check_output([RINGFENCE, "demo", *arguments], text=True)
    assert re.search(r"listens on 127\.0\.0\.1:\d+", out)
    assert ", expected " in out
    caught, hidden = map(int, re.search(r"caught: (\d+) of (\d+)", out).groups())
    # A third of the game's bots imitate players, and one event seldom gives them away.
    assert caught > (0.6 if "mnist" not in arguments else 0.9) * hidden
    assert "for a budget of 0.10%" in out
    assert float(re.search(r"normal events \(([\d.]+)%", out)[1]) < 0.3
    assert "events a second" in out
    if not arguments:
        assert int(re.search(r"really: (\d+) of the 50 gold farmers", out)[1]) >= 45
        assert int(re.search(r"Now it flags (\d+)%", out)[1]) >= 90


@pytest.mark.usefixtures("real_kafka")
def test_the_demo_keeps_to_its_own_topics_on_a_real_broker(one_stream):
    outcome = one_stream.run("demo")
    assert "Bots caught" in outcome.out
    assert one_stream.settings.input_topic not in one_stream.client.topics()
    assert not Path(one_stream.settings.store).exists()
