"""Each command works with the ACLs that docs/security.md gives it."""

from pathlib import Path

import numpy as np
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from ringfence_core.kafka.interface import PermanentKafkaError
from ringfence_core.kafka.topics import ensure_topics
from tests.harness import Broker, Stream, events, until

PAGE = Path(__file__).parents[2] / "docs" / "security.md"
COLUMNS = [
    (ResourceType.TOPIC, ResourcePatternType.LITERAL, AclOperation.READ),
    (ResourceType.TOPIC, ResourcePatternType.LITERAL, AclOperation.WRITE),
    (ResourceType.GROUP, ResourcePatternType.LITERAL, AclOperation.READ),
    (ResourceType.TRANSACTIONAL_ID, ResourcePatternType.PREFIXED, AclOperation.WRITE),
]


def documented(command):
    (row,) = (line for line in PAGE.read_text().splitlines() if line.startswith(f"| `{command}` |"))
    cells = zip(COLUMNS, row.split("|")[2:-1], strict=True)
    return [(name, *column) for column, cell in cells for name in cell.replace(",", " ").split()]


@pytest.fixture(params=["confluent", "kafka-python"])
def owned(request, secured, tmp_path, detector, bots):
    """A deployment with a model, a bot and a bad record, as its administrator sees it."""
    with Stream(Broker(secured.addresses["PLAINTEXT"]), tmp_path, request.param) as stream:
        topics = [topic for name, topic in stream.settings if name.endswith("_topic")]
        ensure_topics(stream.client, topics)
        detector.save(stream.settings.store)
        stream.publish([*events(bots[:1]), b"bad"])
        yield stream


@pytest.fixture
def grant(secured, owned):
    """Gives rights to a user, and returns that user's settings."""
    prefix = owned.settings.input_topic.removesuffix("inputs")
    user = "User:limited", "*"

    def give(rights):
        bindings = [
            AclBinding(kind, prefix + name, pattern, *user, operation, AclPermissionType.ALLOW)
            for name, kind, pattern, operation in rights
        ]
        for creation in secured.admin.create_acls(bindings).values():
            creation.result()
        anything = ResourceType.ANY, None, ResourcePatternType.ANY
        held = AclBindingFilter(*anything, *user, AclOperation.ANY, AclPermissionType.ANY)
        until(lambda: set(secured.admin.describe_acls(held).result()) >= set(bindings))
        return secured.settings("SASLTLS", user="limited")

    return give


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        ("worker", {}),
        ("worker --exactly-once", {"exactly_once": True}),
        ("worker --cooldown 1h", {"cooldown": "1h"}),
    ],
)
def test_a_worker_needs_no_more(owned, grant, row, changes):
    metrics = owned.work(2, **changes, **grant(documented(row)))
    assert metrics.total("reconnects_total") == metrics.total("verdicts_failing") == 0
    assert len(owned.results()) == len(owned.alerts()) == len(owned.dead_letters()) == 1


def test_a_worker_that_may_not_read_verdicts_goes_on_scoring(owned, grant):
    owned.run("label", "anomalous", "e0")
    rights = [
        (name, kind, pattern, AclOperation.DESCRIBE if name == "feedback" else operation)
        for name, kind, pattern, operation in documented("worker")
    ]
    assert owned.work(2, **grant(rights)).total("verdicts_failing") == 1
    assert len(owned.alerts()) == 1


@pytest.mark.parametrize("row", ["cases", "cases --follow"])
def test_the_cases_need_no_more(owned, grant, players, row):
    owned.publish(events(players[:200], "p"))
    if row == "cases":
        assert owned.run(row, **grant(documented(row))).code == 0
    else:
        owned.start(*row.split(), **grant(documented(row)))
    until(lambda: owned.read(owned.settings.cases_topic))


@pytest.mark.parametrize("withheld", ["ringfence", "ringfence-", "scores", "inputs"])
def test_a_worker_that_lacks_a_right_stops_and_says_so(owned, grant, withheld):
    rights = [
        (name, kind, pattern, AclOperation.DESCRIBE if name == withheld else operation)
        for name, kind, pattern, operation in documented("worker --exactly-once")
    ]
    with pytest.raises(PermanentKafkaError, match=r"(?i)authoriz"):
        owned.work(2, exactly_once=True, delivery_timeout="10s", **grant(rights))


@pytest.mark.parametrize(
    ("row", "arguments", "expected"),
    [
        ("label", ["anomalous", "e0"], "Recorded as anomalous: 1"),
        ("verdicts", [], "AUTHOR"),
        ("alerts", ["--no-follow"], "e0"),
        ("record", ["copy"], "Recorded 2 records"),
        ("replay", ["rows.npy"], "Replayed 3 records"),
        ("dead-letters", [], "undecodable"),
        ("dead-letters resend", [], "Sent 1"),
    ],
)
def test_a_command_needs_no_more(owned, grant, players, row, arguments, expected):
    np.save("rows.npy", players[:3])
    if row.startswith(("alerts", "dead-letters")):
        owned.work(2)
    with owned:
        process = owned.start(*row.split(), *arguments, **grant(documented(row)))
        assert process.wait(120) == 0, process.output
    assert expected in process.output


def test_the_trainer_needs_no_more_and_stores_no_secret(owned, grant, secured, players):
    owned.publish(events(players[:200]))
    outcome = owned.run("train", store="new", log_level="debug", **grant(documented("train")))
    assert outcome.code == 0, outcome.err
    stored = b"".join(file.read_bytes() for file in Path("new").rglob("*.json"))
    assert b"checksums" in stored
    assert secured.password not in stored.decode() + outcome.out + outcome.err
