"""Both clients against a real broker's TLS and SASL listeners."""

import json
import re

import pytest

from tests.harness import Broker, Stream, run

CLIENTS = ["confluent", "kafka-python"]


@pytest.fixture(params=CLIENTS)
def stream_with(request, tmp_path):
    def make(values):
        return Stream(Broker(values["bootstrap_servers"]), tmp_path, request.param, **values)

    return make


def failure(stream, secured, command="dead-letters"):
    """All that the command wrote, at the most talkative level."""
    with stream:
        process = stream.start(command, log_level="debug")
        assert process.wait(120) == 1
    assert process.output.splitlines()[-1].startswith(f"ringfence {command}: ")
    assert secured.password not in process.output
    return process.output


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("TLS", None),
        ("MUTUAL", None),
        ("SASL", "PLAIN"),
        ("SASLTLS", "PLAIN"),
        ("SASLTLS", "SCRAM-SHA-256"),
        ("SASLTLS", "SCRAM-SHA-512"),
    ],
)
def test_records_go_both_ways(secured, stream_with, listener, mechanism):
    stream = stream_with(secured.settings(listener, mechanism))
    stream.publish([b"hello"])
    assert [record.value for record in stream.read(stream.settings.input_topic)] == [b"hello"]
    assert secured.password not in f"{stream.settings!r} {stream.settings.connection!r}"


@pytest.mark.parametrize(
    ("command", "mechanism"), [("worker", "SCRAM-SHA-512"), ("dead-letters", "PLAIN")]
)
def test_a_wrong_password_is_told_and_not_shown(secured, stream_with, command, mechanism):
    values = secured.settings("SASLTLS", mechanism) | {"sasl_password": f"{secured.password}-not"}
    output = failure(stream_with(values), secured, command)
    assert re.search("authentication ?failed", output.splitlines()[-1], re.IGNORECASE)
    assert "reconnecting" not in output


@pytest.mark.parametrize("fault", ["the system's authorities", "another authority", "another name"])
def test_a_broker_that_cannot_be_verified_is_refused(secured, stream_with, fault):
    values = secured.settings("TLS")
    if fault == "another name":
        values["bootstrap_servers"] = values["bootstrap_servers"].replace("127.0.0.1", "localhost")
    elif fault == "another authority":
        values["ssl_ca_file"] = secured.folder / "stranger.pem"
    else:
        del values["ssl_ca_file"]
    output = failure(stream_with(values), secured)
    assert "certificate verify failed" in output.splitlines()[-1]


def test_mutual_tls_without_a_certificate_is_told(secured, stream_with):
    values = secured.settings("TLS") | {"bootstrap_servers": secured.addresses["MUTUAL"]}
    assert "certificate" in failure(stream_with(values), secured).splitlines()[-1].lower()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_wrong_key_password_is_told_and_not_shown(secured, client, tmp_path):
    (tmp_path / "wrong").write_text(f"{secured.password}-not")
    values = secured.settings("MUTUAL") | {"ssl_key_password_file": tmp_path / "wrong"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    outcome = run("dead-letters", f"--kafka-client={client}", *flags)
    assert outcome.code == 1
    assert "key" in outcome.err
    assert secured.password not in outcome.err


@pytest.mark.parametrize(
    "flags",
    [
        ["--sasl-username=u", "--sasl-password=s3cret"],
        ["--sasl-password=s3cret"],
        ["--security-protocol=SASL_SSL", "--sasl-password=s3cret"],
        ['--kafka-options={"sasl.password": "s3cret"'],
        ['--kafka-options={"sasl.password": ["s3cret"]}'],
    ],
)
def test_inconsistent_settings_are_refused_without_their_secret(one_stream, flags):
    one_stream.publish([b"x"], topic=one_stream.settings.dead_letter_topic)
    outcome = one_stream.run("dead-letters", *flags)
    assert outcome.code == 1
    assert "s3cret" not in outcome.err


@pytest.mark.parametrize(
    "option", ["acks", "enable_auto_commit", "isolation.level", "topic.auto.offset.reset"]
)
def test_options_that_would_break_the_guarantee_are_refused(one_stream, option):
    outcome = one_stream.run("dead-letters", kafka_options=json.dumps({option: "0"}))
    assert outcome.code == 1
    assert "would break the delivery guarantee" in outcome.err


def test_an_unknown_option_is_named_without_its_value(stream):
    outcome = stream.run("dead-letters", kafka_options='{"pasword": "s3cret"}')
    assert outcome.code == 1
    assert "pasword" in outcome.err
    assert "s3cret" not in outcome.err


@pytest.mark.usefixtures("real_kafka")
def test_other_options_reach_the_client(stream, broker, tmp_path):
    client, topic = stream.client.name, stream.settings.input_topic
    option = "compression.type" if client == "confluent" else "compression_type"
    options = json.dumps({option: "zstd"})
    stream.create(topic, {"max.message.bytes": "1000"})
    Stream(broker, tmp_path, client, kafka_options=options).publish([b"x" * 50_000], topic=topic)
    assert [len(record.value) for record in stream.read(topic)] == [50_000]
