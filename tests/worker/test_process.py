"""The worker as a platform engineer runs it: a program, with signals and an exit code."""

import json
import signal
import subprocess
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from structlog.testing import capture_logs

from deploy.local_kafka import java
from ringfence_core.endpoint import serving
from ringfence_core.settings import Settings
from ringfence_core.store.documents import Training
from ringfence_core.store.models import ModelStore
from tests.harness import events, until

EVENTS = 20_000


@pytest.fixture
def backlog(stream, detector, players, bots):
    players[0] = bots[0]
    detector.save(stream.settings.store)
    stream.publish(events(np.resize(players, (EVENTS, players.shape[1]))))
    return {f"e-{n}" for n in range(EVENTS)}


def test_sigkill_mid_stream_loses_no_event(stream, backlog):
    worker = stream.start("worker", batch_size=50)
    until(lambda: worker.metric("events_total"))
    worker.kill()
    worker.wait()
    assert 0 < len(stream.results()) < EVENTS
    stream.start("worker")
    until(lambda: {result.id for result in stream.results()} == backlog)
    assert {a.id for a in stream.alerts()} == {r.id for r in stream.results() if r.anomaly} != set()


def test_sigterm_finishes_the_batch_so_nothing_is_scored_twice(stream, backlog):
    worker = stream.start("worker", batch_size=50)
    until(lambda: worker.metric("events_total"))
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(30) == 0
    done = worker.logged("worker stopped")[0]["events"]
    assert done == len(stream.results()) < EVENTS
    stream.work(EVENTS - done)
    assert sorted(result.id for result in stream.results()) == sorted(backlog)


def test_it_waits_for_a_model_then_follows_new_ones_past_a_damaged_one(one_stream, detector, bots):
    stream, store = one_stream, ModelStore(one_stream.settings.store)
    stream.publish(events(bots[:1], "a"), [b"k"])
    worker = stream.start("worker")
    assert "ringfence train" in until(lambda: worker.logged("waiting for a model"))[0]["event"]
    assert stream.client.topics() >= set(stream.settings.topics)
    assert not stream.results()
    until(lambda: worker.metric("lag_records") == 1)
    first = detector.save(store.name)
    until(stream.results)

    damaged = store.add(detector.model, Training("test"))
    Path(store.name, "versions", damaged, "weights.safetensors").write_bytes(b"")
    pointer = Path(store.name, "current.json")
    pointer.write_text(pointer.read_text().replace(first, damaged))
    until(lambda: any("checksum" in e["cause"] for e in worker.logged("model not loaded")))
    stream.publish(events(bots[:1], "b"), [b"k"])
    until(lambda: len(stream.results()) == 2)

    second = detector.save(store.name)
    until(lambda: len(worker.logged("model loaded")) == 2)
    stream.publish(events(bots[:1], "c"), [b"k"])
    until(lambda: len(stream.results()) == 3)
    assert {r.id: r.model for r in stream.results()} == {"a-0": first, "b-0": first, "c-0": second}


@pytest.mark.usefixtures("real_kafka")
def test_a_topic_that_cannot_be_created_is_named(stream):
    # Kafka refuses two topics whose names differ only in dots and underscores.
    stream.create(f"{stream.settings.scores_topic}.x")
    topic = f"{stream.settings.scores_topic}_x"
    worker = stream.start("worker", scores_topic=topic)
    assert worker.wait(60) == 1
    assert f"create them: {topic}" in worker.output
    assert "Traceback" not in worker.output


@pytest.mark.usefixtures("real_kafka")
def test_kafkas_console_producer_gets_results_and_alerts(one_stream, detector, players, bots):
    stream = one_stream
    detector.save(stream.settings.store)
    stream.create(stream.settings.input_topic)
    rows = {"player": players[0], "bot": bots[0]}
    lines = [json.dumps({"id": name, "features": row.tolist()}) for name, row in rows.items()]
    address, topic = stream.settings.bootstrap_servers, stream.settings.input_topic
    producer = java("org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", address)
    subprocess.run([*producer, "--topic", topic], input="\n".join(lines), text=True, check=True)
    stream.work(2)
    assert {r.id: r.anomaly for r in stream.results()} == {"player": False, "bot": True}
    assert [alert.id for alert in stream.alerts()] == ["bot"]


@pytest.mark.parametrize(
    ("command", "number"), [("worker", signal.SIGTERM), ("train", signal.SIGINT)]
)
def test_a_signal_during_the_imports_ends_the_program_quietly(one_stream, command, number):
    """A handler gives the code 128 + N. Without one, a container's first process would live on."""
    if not Path("/proc/self/maps").exists():
        pytest.skip("needs Linux")
    process = one_stream.start(command)
    until(lambda: "torch" in Path(f"/proc/{process.pid}/maps").read_text())
    process.send_signal(number)
    assert (process.wait(30), process.output) == (128 + number, "")


@pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="needs IPv6")
def test_the_probes_can_listen_on_ipv6():
    settings = Settings(metrics_host="::1", metrics_port=0)
    with capture_logs() as logs, serving(settings, CollectorRegistry(), {"/livez": lambda: None}):
        assert logs[0]["url"].startswith("http://[::1]:")
        with urlopen(logs[0]["url"].replace("metrics", "livez")) as response:
            assert response.read() == b"ok\n"
