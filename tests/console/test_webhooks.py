"""What reaches the game and Slack."""

import json
import time

import pytest
from standardwebhooks import Webhook

from ringfence_schemas import encode_event
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import REPLAY_HEADER
from tests.console.support import MARKUP, SECRET, Site, fill, receiver
from tests.harness import until


def heard(game, entity):
    """The verified messages on an entity, each once."""
    messages = {h["webhook-id"]: Webhook(SECRET).verify(body, h) for body, h in list(game.accepted)}
    own = (each for each in messages.values() if each["data"]["entity"] == entity)
    return [(each["type"], each["data"].get("verdict")) for each in own]


def test_messages_arrive_signed_and_in_order_through_an_outage_and_a_restart(
    on_each_database, detector, rng, capfd
):
    stream = on_each_database
    fill(stream, detector, rng)
    with receiver() as game:
        hooks = {"webhook_url": game.url, "webhook_secret": SECRET}
        game.refuses = lambda message: message["data"].get("verdict") == "anomalous"
        with Site(stream, **hooks).ranked() as site:
            until(lambda: heard(game, MARKUP))
            site.post(f"/api/actions/{site.decide('anomalous', MARKUP)['id']}/undo")
            stream.run("label", "normal", "p1")
            until(lambda: heard(game, "p1") == [("verdict.given", "normal")])
            (stuck,) = until(lambda: site.get("/api/deliveries")["stuck"])
            assert stuck["fault"] == "it answered 500" and len(heard(game, MARKUP)) == 1
            page = site.admin.get("/deliveries").text
            assert "answered 500" in page and "secret-path" not in page
        game.refuses = lambda message: False
        with Site(stream, **hooks) as site:
            until(lambda: not site.get("/api/deliveries")["waiting"])
        assert heard(game, MARKUP) == [
            ("case.opened", None),
            ("verdict.given", "anomalous"),
            ("verdict.reversed", "undecided"),
        ]
    assert "secret-path" not in capfd.readouterr().err


def test_slack_gets_one_digest_and_a_replay_reaches_nobody(one_stream, detector, rng, bots):
    stream = one_stream
    count = fill(stream, detector, rng)
    stream.publish([encode_event(bots[0])], [b"ghost"], [[(REPLAY_HEADER, b"true")]])
    stream.work(count + 1)
    (replayed,) = (alert for alert in stream.alerts() if alert.replay)
    assert stream.run("label", "anomalous", "--alert", replayed.alert_id).code == 0
    stream.run("cases")
    with receiver() as game, receiver() as slack:
        hooks = {"webhook_url": game.url, "webhook_secret": SECRET, "slack_url": slack.url}
        with Site(stream, **hooks).ranked() as site:
            until(lambda: slack.accepted)
            site.decide("anomalous", "p1")
            until(lambda: heard(game, "p1"))
        with Site(stream, **hooks):
            time.sleep(2.5)
    ((digest, _),) = slack.accepted
    assert "&lt;!channel&gt;" in digest.decode() and "<" not in digest.decode()
    assert {block["text"]["type"] for block in json.loads(digest)["blocks"]} == {"plain_text"}
    assert b"ghost" not in digest and not heard(game, "ghost")


def test_a_weak_secret_is_refused(one_stream):
    with pytest.raises(RingfenceError, match="WEBHOOK_SECRET is"):
        Site(one_stream, webhook_url="http://127.0.0.1:9/", webhook_secret="hunter2")
