"""A cleared entity stops alerting, until it changes or its time is up."""

import time

import numpy as np
import pytest

from ringfence.demo import game
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas import encode_event
from ringfence_schemas.messages import Verdict
from tests.harness import until


def send(stream, rows, name):
    stream.publish([encode_event(row, id=name, entity="whale") for row in rows])


def alerted(stream):
    return [alert.id for alert in stream.alerts()]


@pytest.mark.parametrize("by", ["command", "topic"])
def test_a_running_worker_mutes_a_cleared_entity_and_still_scores_it(
    stream, detector, bots, rng, by
):
    detector.save(stream.settings.store)
    with stream.worker() as handled:
        sent = 0

        def alerts_on(row, name):
            nonlocal sent
            send(stream, [row], name := f"{name} {(sent := sent + 1)}")
            handled(sent)
            return name in alerted(stream)

        assert alerts_on(bots[0], "before")
        if by == "command":
            stream.run("label", "normal", "whale")
        else:
            stream.publish(
                [b'{"label": "normal"}'], [b"whale"], topic=stream.settings.feedback_topic
            )
        until(lambda: not alerts_on(bots[0] * 1.02, "alike"))
        assert alerts_on(game.profiles(game.BOTS["spammer"], 1, rng)[0], "changed")
        assert alerts_on(np.where(np.arange(14) == 4, np.nan, bots[0]), "hiding")
        stream.run("label", "undecided", "whale")
        until(lambda: alerts_on(bots[0], "taken back"))
        assert handled(sent).total("muted_alerts_total") >= 1
    assert [result.anomaly for result in stream.results()] == [True] * sent


@pytest.mark.parametrize(("days", "alerts"), [(29, []), (31, ["again"])])
def test_a_new_worker_knows_a_stored_clearance_until_it_expires(
    one_stream, detector, bots, days, alerts
):
    detector.save(one_stream.settings.store)
    given = int(1000 * (time.time() - 86_400 * days))
    cleared = Verdict("normal", entity="whale", ts=given, examples=[bots[0].tolist()])
    VerdictStore(one_stream.settings.store).add([cleared])
    send(one_stream, bots[:1], "again")
    one_stream.work(1)
    assert alerted(one_stream) == alerts


def test_what_an_entity_did_after_its_clearance_never_becomes_its_example(
    one_stream, detector, bots
):
    stream = one_stream
    detector.save(stream.settings.store)
    stream.publish([b'{"label": "normal"}'], [b"whale"], topic=stream.settings.feedback_topic)
    for name in ("first", "second"):
        send(stream, bots[:1], name)
        stream.work(1)
    assert alerted(stream) == ["first", "second"]
