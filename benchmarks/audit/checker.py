"""Compares what Kafka acknowledged with what came out. It imports nothing of Ringfence's.

Output topics must use the broker's append time, so that outputs and commits share one clock. Then
every commit can be checked against the outputs that existed before it.
"""

import math
import struct
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import msgpack
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

READ_SECONDS = 300


class Input(NamedTuple):
    """An acknowledged record. One with no ids is malformed, and is owed a dead letter."""

    partition: int
    offset: int
    ids: tuple[str, ...]


class Names(NamedTuple):
    group_id: str
    input_topic: str
    scores_topic: str
    anomalies_topic: str
    dead_letter_topic: str


class Output(NamedTuple):
    subject: object
    """An event's id, or a dead letter's (partition, offset)."""
    partition: int
    time: int
    flagged: bool = False
    model: str | None = None
    alert_id: str | None = None


class Commit(NamedTuple):
    partition: int
    offset: int
    time: int


class Evidence(NamedTuple):
    """What a read-committed reader finds, in each partition's order."""

    results: list[Output]
    alerts: list[Output]
    dead_letters: list[Output]
    commits: list[Commit]


@dataclass
class Findings:
    counts: dict[str, int] = field(default_factory=dict)
    violations: Counter[str] = field(default_factory=Counter)
    examples: dict[str, object] = field(default_factory=dict)

    def note(self, violation: str, cases: Iterable[object]) -> None:
        for case in cases:
            self.violations[violation] += 1
            self.examples.setdefault(violation, case)


def check(
    inputs: list[Input], evidence: Evidence, models: Collection[str], *, exactly_once: bool
) -> Findings:
    results, alerts, letters, commits = evidence
    places: dict[object, tuple[int, int, int]] = {
        subject: (record.partition, record.offset, row)
        for record in inputs
        for row, subject in enumerate(_subjects(record))
    }
    answered, alerted = _first_times(results + letters), _first_times(alerts)
    flagged = {result.subject for result in results if result.flagged}
    duplicates = len(results) + len(letters) - len(answered) + len(alerts) - len(alerted)
    findings = Findings(
        {
            "events": sum(len(record.ids) for record in inputs),
            "malformed": sum(not record.ids for record in inputs),
            "alerts": len(alerted),
            "commits": len(commits),
            "duplicates": duplicates,
        }
    )
    findings.note("lost", places.keys() - answered.keys())
    findings.note("never acknowledged", (answered.keys() | alerted.keys()) - places.keys())
    findings.note("flagged with no alert", flagged - alerted.keys())
    findings.note("scored by a bad model", (r for r in results if r.model not in models))
    names = Counter(subject for subject, _ in {(a.subject, a.alert_id) for a in alerts})
    findings.note("alert_id changed", (subject for subject, count in names.items() if count > 1))
    for outputs in (results, alerts, letters):
        findings.note("out of order", _out_of_order(outputs, places))
        if exactly_once:
            copies = Counter(output.subject for output in outputs)
            findings.note("duplicated", (subject for subject, n in copies.items() if n > 1))
    if exactly_once:
        findings.note("alert with no flagged result", alerted.keys() - flagged)
    # A commit must follow an event's first result and, if that result is flagged, its alert.
    for result in results:
        if result.flagged and result.time == answered[result.subject]:
            answered[result.subject] = max(result.time, alerted.get(result.subject, math.inf))
    findings.note("commit ahead of its outputs", _early_commits(inputs, answered, commits))
    return findings


def _subjects(record: Input) -> tuple[object, ...]:
    return record.ids or ((record.partition, record.offset),)


def _first_times(outputs: list[Output]) -> dict[object, float]:
    times: dict[object, float] = {}
    for output in outputs:
        times[output.subject] = min(output.time, times.get(output.subject, math.inf))
    return times


def _out_of_order(
    outputs: list[Output], places: dict[object, tuple[int, int, int]]
) -> Iterator[Output]:
    """With repeats left out, an output partition must hold each input partition in order."""
    seen, latest = set(), {}
    for output in outputs:
        if output.subject not in seen and (place := places.get(output.subject)):
            seen.add(output.subject)
            route = place[0], output.partition
            if place < latest.get(route, place):
                yield output
            latest[route] = place


def _early_commits(
    inputs: list[Input], answered: dict[object, float], commits: list[Commit]
) -> Iterator[Commit]:
    offsets, times = defaultdict(list), defaultdict(list)
    for record in sorted(inputs):
        offsets[record.partition].append(record.offset)
        times[record.partition].append(max(answered.get(s, math.inf) for s in _subjects(record)))
    all_done = {partition: list(accumulate(each, max)) for partition, each in times.items()}
    for commit in commits:
        covered = bisect_left(offsets[commit.partition], commit.offset)
        if covered and all_done[commit.partition][covered - 1] > commit.time:
            yield commit


def gather(servers: str, names: Names) -> Evidence:
    return Evidence(
        [_scored(message) for message in _read(servers, names.scores_topic)],
        [_scored(message) for message in _read(servers, names.anomalies_topic)],
        [_refused(message) for message in _read(servers, names.dead_letter_topic)],
        list(_commits(servers, names)),
    )


def _scored(message: Message) -> Output:
    fields = msgpack.unpackb(message.value())
    verdict = fields["anomaly"], fields["model"], fields.get("alert_id")
    return Output(fields["id"], message.partition(), message.timestamp()[1], *verdict)


def _refused(message: Message) -> Output:
    headers = dict(message.headers())
    place = int(headers["ringfence-partition"]), int(headers["ringfence-offset"])
    return Output(place, message.partition(), message.timestamp()[1])


def _commits(servers: str, names: Names) -> Iterator[Commit]:
    """Read commits from `__consumer_offsets`. A key holds version 1, group, topic and partition."""
    texts = (names.group_id.encode(), names.input_topic.encode())
    prefix = struct.pack(">h", 1) + b"".join(struct.pack(">h", len(text)) + text for text in texts)
    for message in _read(servers, "__consumer_offsets"):
        if message.key().startswith(prefix) and message.value():
            (partition,) = struct.unpack_from(">i", message.key(), len(prefix))
            _, offset = struct.unpack_from(">hq", message.value())
            yield Commit(partition, offset, message.timestamp()[1])


def _read(servers: str, topic: str) -> Iterator[Message]:
    """Read a topic to its end, waiting for any killed worker's open transaction to time out."""
    config = {
        "bootstrap.servers": servers,
        "group.id": "checker",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 50,
        "fetch.queue.backoff.ms": 10,
    }
    with closing(Consumer(config | {"isolation.level": "read_uncommitted"})) as consumer:
        unread = {
            p: consumer.get_watermark_offsets(TopicPartition(topic, p), READ_SECONDS)[1]
            for p in consumer.list_topics(topic, READ_SECONDS).topics[topic].partitions
        }
    deadline = time.monotonic() + READ_SECONDS
    with closing(Consumer(config | {"isolation.level": "read_committed"})) as consumer:
        consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in unread])
        while unread:
            if time.monotonic() > deadline:
                raise TimeoutError(f"could not read {topic} to its end")
            for message in consumer.consume(10_000, 0.05):
                if not message.error():
                    yield message
                elif message.error().code() != KafkaError._PARTITION_EOF:
                    raise RuntimeError(f"could not read {topic}: {message.error()}")
                elif message.offset() >= unread.get(message.partition(), math.inf):
                    del unread[message.partition()]
