"""A broker on one core, and contenders that take turns on another."""

import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import msgpack
import numpy as np
import orjson
import pandas as pd
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

import ringfence
from benchmarks.common import feature_names, simulated_rows
from benchmarks.contenders import Peer, event_message
from benchmarks.pyod_pair import BRIEFLY, PyodPair
from deploy.local_kafka import local_kafka
from ringfence_core.kafka import Connection, connect
from ringfence_core.kafka.assignment import Assignment
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.logs import configure_logging
from ringfence_core.store.documents import Training
from ringfence_core.store.models import ModelStore
from ringfence_schemas import encode_block
from ringfence_schemas.records import Outgoing
from tests.registry import Registry, record_schema

BLOCK_ROWS = 1000
PARTITIONS = 4
SEGMENTED = "--segment-by=server,class"
QUIX = Path.home() / ".cache" / "ringfence" / "quix"


def as_json(event):
    return orjson.dumps(event, option=orjson.OPT_SERIALIZE_NUMPY)


def segment_of(number):
    """One of 200."""
    return {"server": f"server-{number % 50}", "class": f"class-{number // 50 % 4}"}


def registry_serializer(form, names, registry):
    if form == "avro":
        fields = dict.fromkeys(names, "float")
        return registry.avro(
            record_schema("Event", id="string", entity="string", ts="long", **fields)
        )
    kind = event_message(names)
    serialize = registry.protobuf(kind)
    return lambda event: serialize(kind(**event))


def encode(rows, form, registry=None):
    """Encode the rows in this wire format, and return the records' keys and values."""
    ids, entities = ([f"{kind}-{n}" for n in range(len(rows))] for kind in ("event", "player"))
    ts = [int(1000 * time.time())] * len(rows)
    if form == "blocks":
        parts = [slice(n, n + BLOCK_ROWS) for n in range(0, len(rows), BLOCK_ROWS)]
        blocks = [encode_block(rows[p], ids=ids[p], entities=entities[p], ts=ts[p]) for p in parts]
        return [b"%d" % n for n in range(len(blocks))], blocks
    names, count = feature_names(rows.shape[1]), itertools.count()
    if form in ("flat", "avro", "protobuf"):
        pack = as_json if form == "flat" else registry_serializer(form, names, registry)
        numbers = rows if form == "flat" else rows.tolist()
        events = zip(ids, entities, ts, numbers, strict=True)
        flat = (
            {"id": i, "entity": e, "ts": t, **dict(zip(names, r, strict=True))}
            for i, e, t, r in events
        )
        return [entity.encode() for entity in entities], list(map(pack, flat))
    features, pack = {
        "array": (np.ndarray.tolist, msgpack.packb),
        "bin": (np.ndarray.tobytes, msgpack.packb),
        "named": (lambda row: dict(zip(names, row.tolist(), strict=True)), msgpack.packb),
        "json": (lambda row: row, as_json),
        "segments": (np.ndarray.tolist, lambda e: msgpack.packb(e | segment_of(next(count)))),
    }[form]
    events = zip(ids, entities, ts, map(features, rows), strict=True)
    values = [pack({"id": i, "entity": e, "ts": t, "features": f}) for i, e, t, f in events]
    return [entity.encode() for entity in entities], values


class Track(ExitStack):
    def __init__(self, address=None):
        super().__init__()
        configure_logging("warning")
        self.broker_core, *_, self.contender_core = sorted(os.sched_getaffinity(0))
        # The broker, and this process that feeds and watches it, keep off the contender's core.
        os.sched_setaffinity(0, {self.broker_core})
        self.address = address or self.enter_context(local_kafka())
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.client = connect(Connection(self.address))
        self.registry = self.enter_context(Registry())
        self.store = cache(self._train)
        self._await_coordinator()

    def _await_coordinator(self):
        """A new broker refuses requests about groups until some consumer has joined a group."""
        with self.topics(1) as (topic,), closing(self.client.consumer(topic, topic)) as member:
            member.subscribe(assignment := Assignment([]))
            while not assignment.apply_changes():
                member.poll(1, 0.2)

    @contextmanager
    def on_contender_core(self):
        os.sched_setaffinity(0, {self.contender_core})
        yield
        os.sched_setaffinity(0, {self.broker_core})

    def _train(self, width, segment_by="", shadow=False):
        store, names = self.folder / f"{width}{segment_by}{shadow}", feature_names(width)
        rows = simulated_rows(60_000 if segment_by else 20_000, width, seed=1)
        frame = pd.DataFrame(rows, columns=names).join(
            pd.DataFrame(map(segment_of, range(len(rows))))
        )
        segments = segment_by.split(",") if segment_by else ()
        frame = frame if segments else frame[names]
        ringfence.fit(frame, feature_names=names, segment_by=segments, device="cpu").save(store)
        if shadow:
            other, models = ringfence.fit(frame[::2], device="cpu").model, ModelStore(store)
            models.start_trial(models.add(other, Training("Python")))
        peer = Peer(PyodPair(rows[:5000], **BRIEFLY), feature_names(width))
        (store / "peer.pickle").write_bytes(pickle.dumps(peer))
        return store

    @contextmanager
    def topics(self, count):
        names = [f"benchmark-{uuid.uuid4().hex[:8]}" for _ in range(count)]
        ensure_topics(self.client, names)
        yield names
        admin = AdminClient({"bootstrap.servers": self.address})
        for deletion in admin.delete_topics(names).values():
            deletion.result()

    def publish(self, topic, keys, values, copies=1):
        with closing(self.client.producer()) as producer:
            for _ in range(copies):
                producer.send(Outgoing(topic, keys, values))
                producer.confirm()

    @contextmanager
    def running(
        self, contender, inputs, width, *flags, client="confluent", cores=None, shadow=False
    ):
        """Yields the processes, their group and their topic of results."""
        commands = {"ringfence": ["ringfence", "worker"], "cases": ["ringfence", "cases"]}
        program = commands.get(contender, ["benchmarks.contenders", contender])
        with self.topics(4) as (scores, anomalies, dead, feedback), ExitStack() as stack:
            settings = {
                "bootstrap-servers": self.address,
                "kafka-client": client,
                "store": self.store(width, "server,class" if SEGMENTED in flags else "", shadow),
                "group-id": scores,
                "input-topic": inputs,
                "scores-topic": scores,
                "anomalies-topic": anomalies,
                "dead-letter-topic": dead,
                "feedback-topic": feedback,
                "log-level": "error",
                **{name.replace("_", "-"): each for name, each in self.registry.settings.items()},
            }
            command = [sys.executable, "-m", *program]
            command += [*(f"--{name}={value}" for name, value in settings.items()), *flags]
            processes = []
            # Quix Streams pins other versions of the clients, so it is installed apart.
            environment = os.environ | ({"PYTHONPATH": str(QUIX)} if contender == "quix" else {})
            for core in cores or [self.contender_core]:
                processes.append(
                    stack.enter_context(
                        subprocess.Popen(["taskset", "-c", f"{core}", *command], env=environment)
                    )
                )
                stack.callback(processes[-1].kill)
            yield processes, scores

    def progress(self, group, topic, processes):
        """Yield the time and the group's count of committed records, whenever the count changes."""
        partitions = [TopicPartition(topic, number) for number in range(PARTITIONS)]
        with closing(Consumer({"bootstrap.servers": self.address, "group.id": group})) as watcher:
            done = 0
            while all(process.poll() is None for process in processes):
                now = sum(max(each.offset, 0) for each in watcher.committed(partitions, 30))
                if now > done:
                    yield time.perf_counter(), (done := now)
                time.sleep(0.01)
        raise RuntimeError("a contender exited")

    def rate(self, contender, inputs, records, width, *flags, seconds=3, **options):
        """Records committed a second, after a warm-up, for `seconds` or until the backlog ends."""
        with self.running(contender, inputs, width, *flags, **options) as (processes, group):
            marks = self.progress(group, inputs, processes)
            first, _ = next(marks)
            start, before = next(m for m in marks if m[0] > first + 0.5 or m[1] > records / 5)
            end, after = next(m for m in marks if m[0] > start + seconds or m[1] > records * 0.95)
            return (after - before) / (end - start)
