"""Signing in with a token: from an OAuth endpoint on real Kafka, and signed for Amazon MSK."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64decode, urlsafe_b64encode
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from ringfence_core.kafka import KafkaError
from ringfence_core.kafka.tokens import Token, Tokens, tokens_for
from ringfence_core.settings import Settings
from tests.harness import Broker, Stream, events

CLIENTS = ["confluent", "kafka-python"]
TOKEN_SECONDS = 5
MSK = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}


@pytest.fixture
def with_oauth(secured):
    """The settings for a local token endpoint, which gives unsigned tokens."""
    login = "Basic " + b64encode(f"owner:{secured.password}".encode()).decode()

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            asked = self.headers["Authorization"], form
            if asked != (login, {"grant_type": "client_credentials", "scope": "kafka"}):
                return self.send_error(401)
            parts = {"alg": "none"}, {"sub": "owner", "exp": time.time() + TOKEN_SECONDS}
            texts = (urlsafe_b64encode(json.dumps(p).encode()).decode().strip("=") for p in parts)
            self.send_response(200)
            self.end_headers()
            grant = {"access_token": ".".join([*texts, ""]), "expires_in": TOKEN_SECONDS}
            return self.wfile.write(json.dumps(grant).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield secured.settings("SASLTLS", "OAUTHBEARER") | {
            "sasl_token_url": f"http://127.0.0.1:{server.server_port}/token",
            "sasl_token_parameters": '{"scope": "kafka"}',
        }
        server.shutdown()


def test_workers_go_on_past_their_tokens_expiry(with_oauth, tmp_path, detector, players):
    detector.save(tmp_path / "models")
    broker = Broker(with_oauth["bootstrap_servers"])
    with ExitStack() as stack:
        streams = [Stream(broker, tmp_path, client, **with_oauth) for client in CLIENTS]
        workers = [(stream, stack.enter_context(stream.worker())) for stream in streams]
        for count in (1, 2):
            time.sleep((count - 1) * 1.5 * TOKEN_SECONDS)
            for stream, handled in workers:
                stream.publish(events(players[:1]))
                metrics = handled(count)
                assert metrics.total("events_total") == count
                assert metrics.total("reconnects_total") == 0


@pytest.mark.parametrize("client", CLIENTS)
def test_a_wrong_client_secret_is_told_and_not_shown(with_oauth, tmp_path, client):
    values = with_oauth | {"sasl_password": "not-the-s3cret"}
    outcome = Stream(Broker(""), tmp_path, client, **values).run("dead-letters")
    assert outcome.code == 1 and "refused the client's id, secret or scope" in outcome.err
    assert "s3cret" not in outcome.err


def test_a_token_that_is_still_valid_outlasts_an_outage_of_its_provider():
    answers = [Token("first", time.time() + 1)]

    def fetch():
        if not answers:
            raise KafkaError("away")
        return answers.pop()

    tokens = Tokens(fetch)
    first = tokens.get()
    time.sleep(0.55)
    assert tokens.get() == first
    time.sleep(0.5)
    with pytest.raises(KafkaError, match="away"):
        tokens.get()


def test_msk_tokens_are_signed_for_the_brokers_region(monkeypatch):
    """The keys are made up, and nothing is sent anywhere."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    settings = Settings(bootstrap_servers="b-1.game.c2.kafka.eu-west-1.amazonaws.com:9098", **MSK)
    token = tokens_for(settings.connection.security).get()
    url = urlsplit(urlsafe_b64decode(token.text + "==").decode())
    query = dict(parse_qsl(url.query))
    assert (url.hostname, query["Action"]) == (
        "kafka.eu-west-1.amazonaws.com",
        "kafka-cluster:Connect",
    )
    assert query["X-Amz-Credential"].startswith("AKIDEXAMPLE/")
    assert len(query["X-Amz-Signature"]) == 64 and "made-up" not in url.query
    assert token.expires == pytest.approx(time.time() + 900, abs=60)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (MSK, "SASL_AWS_REGION"),
        (MSK | {"security_protocol": "SASL_PLAINTEXT"}, "SASL_SSL"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "SASL_TOKEN_URL"),
    ],
)
def test_incomplete_settings_are_refused(values, cause):
    with pytest.raises(ValueError, match=cause):
        Settings(**values)
