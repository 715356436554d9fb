"""The loops that the worker is measured against, each a program of its own.

All keep the worker's guarantee: every delivery is confirmed before its offset is committed.
"""

import argparse
import pickle
from functools import cache
from itertools import repeat
from operator import attrgetter, itemgetter
from pathlib import Path

import confluent_kafka
import kafka
import msgpack
import numpy as np
import orjson
import torch
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.hand_written import HandWritten
from benchmarks.pyod_pair import BATCH
from ringfence_core.memory import tune_for_batches
from tests.registry import BY_TOPIC, protobuf_class

# Under a backlog these loops commit as seldom as the worker does.
COMMIT_RECORDS = 24_000


def event_message(names):
    kinds = {"id": "STRING", "entity": "STRING", "ts": "INT64", **dict.fromkeys(names, "FLOAT")}
    fields = (
        f'field {{ name: "{name}" number: {n} type: TYPE_{kind} }}'
        for n, (name, kind) in enumerate(kinds.items(), 1)
    )
    return protobuf_class(
        "Event",
        f'name: "event.proto" syntax: "proto3" message_type {{ name: "Event" {" ".join(fields)} }}',
    )


class Peer:
    """Turns records' values into results and alerts, using PyOD."""

    def __init__(self, pair, names):
        self.pair = pair
        self.names, self.pick = names, itemgetter(*names)

    def connect(self, options):
        """Make confluent-kafka's deserializers, which cannot be pickled."""
        user_info = f"{options.schema_registry_username}:{options.schema_registry_password}"
        client = SchemaRegistryClient(
            {"url": options.schema_registry_url, "basic.auth.user.info": user_info}
        )
        self.context = SerializationContext(options.input_topic, MessageField.VALUE)
        self.kind_of = cache(lambda header: client.get_schema(int.from_bytes(header)).schema_type)
        self.avro = AvroDeserializer(client, conf=BY_TOPIC)
        self.protobuf = ProtobufDeserializer(event_message(self.names), BY_TOPIC)

    def events(self, values):
        if values[0][0]:
            return list(map(orjson.loads if values[0][:1] == b"{" else msgpack.unpackb, values))
        if self.kind_of(values[0][:5]) == "PROTOBUF":
            pick, messages = (
                attrgetter(*self.names),
                map(self.protobuf, values, repeat(self.context)),
            )
            return [
                {"id": m.id, "entity": m.entity, "ts": m.ts, "features": pick(m)} for m in messages
            ]
        events = list(map(self.avro, values, repeat(self.context)))
        for event in events:
            event["features"] = self.pick(event)
        return events

    def matrix(self, features):
        if isinstance(features[0], bytes):
            return np.frombuffer(b"".join(features), "<f4").reshape(len(features), -1)
        if isinstance(features[0], dict):
            features = list(map(self.pick, features))
        return np.array(features, np.float32)

    def outputs(self, values, topics, pack=msgpack.Packer().pack):  # noqa: B008 - made once
        """The topic, value and key of each result and alert."""
        events = self.events(values)
        columns = self.pair.score(self.matrix([event["features"] for event in events]))
        threshold = self.pair.threshold
        for event, score, error, distance in zip(
            events, *(c.tolist() for c in columns), strict=True
        ):
            result = {
                "id": event["id"],
                "entity": event["entity"],
                "ts": event["ts"],
                "score": score,
                "anomaly": score > threshold,
                "autoencoder": error,
                "svdd": distance,
                "model": "1",
            }
            key = event["entity"].encode()
            yield topics.scores_topic, pack(result), key
            if result["anomaly"]:
                yield topics.anomalies_topic, pack(result | {"features": event["features"]}), key


def confluent_loop(options, outputs):
    address = {"bootstrap.servers": options.bootstrap_servers}
    consumer = confluent_kafka.Consumer(
        address
        | {"group.id": options.group_id, "enable.auto.commit": False}
        | {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100}
    )
    failures = []
    producer = confluent_kafka.Producer(
        address
        | {"enable.idempotence": True, "linger.ms": 50, "partitioner": "murmur2_random"}
        | {"delivery.report.only.error": True, "on_delivery": lambda e, _: failures.append(e)}
    )
    consumer.subscribe([options.input_topic])
    pending = 0
    while True:
        if messages := consumer.consume(BATCH, 0) or consumer.consume(1, 0 if pending else 0.2):
            for output in outputs(messages, [message.value() for message in messages]):
                producer.produce(*output)
            pending += len(messages)
        if pending >= COMMIT_RECORDS or (pending and len(messages) < BATCH):
            producer.flush()
            assert not failures, failures
            consumer.commit(asynchronous=False)
            pending = 0


def kafka_python_loop(options, outputs):
    shared = {"bootstrap_servers": options.bootstrap_servers, "metrics_enabled": False}
    consumer = kafka.KafkaConsumer(
        options.input_topic,
        group_id=options.group_id,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        max_partition_fetch_bytes=2**22,
        **shared,
    )
    producer = kafka.KafkaProducer(linger_ms=200, batch_size=2**19, **shared)
    sent = []
    while True:
        if records := [r for part in consumer.poll(200, BATCH).values() for r in part]:
            sent += [producer.send(*each) for each in outputs(records, [r.value for r in records])]
        if len(sent) >= COMMIT_RECORDS or (sent and len(records) < BATCH):
            producer.flush()
            assert all(delivery.succeeded() for delivery in sent)
            consumer.commit()
            sent = []


def quix_streams(options, peer):
    from quixstreams import Application

    app = Application(
        options.bootstrap_servers,
        consumer_group=options.group_id,
        auto_offset_reset="earliest",
        commit_interval=0.5,
        loglevel="ERROR",
        state_dir=Path(options.store, "quix"),
    )
    raw = {"value_deserializer": "bytes", "value_serializer": "bytes"}
    stream = app.dataframe(app.topic(options.input_topic, **raw))
    results = stream.apply(lambda value: next(peer.outputs([value], options))[1])
    results.to_topic(app.topic(options.scores_topic, **raw))
    app.run()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contender", choices=["pyod", "hand-written", "bare", "quix"])
    for name in ("bootstrap-servers", "kafka-client", "group-id", "store"):
        parser.add_argument(f"--{name}")
    for name in ("input", "scores", "anomalies"):
        parser.add_argument(f"--{name}-topic")
    for name in ("url", "username", "password"):
        parser.add_argument(f"--schema-registry-{name}")
    options, _ = parser.parse_known_args()
    torch.set_num_threads(1)
    peer = pickle.loads(Path(options.store, "peer.pickle").read_bytes())
    peer.connect(options)
    if options.contender == "hand-written":
        peer = HandWritten(peer.pair)
    tune_for_batches()
    confluent = options.kafka_client == "confluent"

    def copy(records, values):
        """Copy each record's key and a result's worth of its bytes, with no decoding or model."""
        keys = [record.key() if confluent else record.key for record in records]
        return ((options.scores_topic, v[:160], k) for v, k in zip(values, keys, strict=True))

    def score(_, values):
        return peer.outputs(values, options)

    if options.contender == "quix":
        quix_streams(options, peer)
    else:
        loop = confluent_loop if confluent else kafka_python_loop
        loop(options, copy if options.contender == "bare" else score)


if __name__ == "__main__":
    main()
