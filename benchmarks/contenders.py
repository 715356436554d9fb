"""The loops that the worker is measured against, each a program of its own.

All keep the worker's guarantee: every delivery is confirmed before its offset is committed.
"""

import argparse
import gc
import pickle
from operator import itemgetter
from pathlib import Path

import confluent_kafka
import kafka
import msgpack
import numpy as np
import orjson
import torch

BATCH = 4000


class Peer:
    """PyOD's AutoEncoder and DeepSVDD, with a threshold on their standardised sum."""

    def __init__(self, rows, names, **training):
        from pyod.models.auto_encoder import AutoEncoder
        from pyod.models.deep_svdd import DeepSVDD

        self.pick = itemgetter(*names)
        self.autoencoder = AutoEncoder(verbose=0, **training.get("autoencoder", {})).fit(rows)
        self.svdd = DeepSVDD(rows.shape[1], verbose=0, **training.get("svdd", {})).fit(rows)
        self.spreads = [model.decision_scores_.std() for model in (self.autoencoder, self.svdd)]
        self.threshold = np.quantile(self.score(rows)[0], 0.999)

    def score(self, rows):
        errors = self.autoencoder.decision_function(rows, batch_size=min(len(rows), BATCH))
        distances = self.svdd.decision_function(rows)
        return errors / self.spreads[0] + distances / self.spreads[1], errors, distances

    def matrix(self, features):
        if isinstance(features[0], bytes):
            return np.frombuffer(b"".join(features), "<f4").reshape(len(features), -1)
        if isinstance(features[0], dict):
            features = list(map(self.pick, features))
        return np.array(features, np.float32)

    def outputs(self, values, topics, pack=msgpack.Packer().pack):  # noqa: B008 - made once
        """The topic, value and key of each result and alert."""
        events = list(map(orjson.loads if values[0][:1] == b"{" else msgpack.unpackb, values))
        columns = self.score(self.matrix([event["features"] for event in events]))
        threshold = float(self.threshold)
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
    while True:
        if messages := consumer.consume(BATCH, 0) or consumer.consume(1, 0.2):
            for output in outputs(messages, [message.value() for message in messages]):
                producer.produce(*output)
            producer.flush()
            assert not failures, failures
            consumer.commit(asynchronous=False)


def kafka_python_loop(options, outputs):
    shared = {"bootstrap_servers": options.bootstrap_servers, "metrics_enabled": False}
    consumer = kafka.KafkaConsumer(
        options.input_topic,
        group_id=options.group_id,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        **shared,
    )
    producer = kafka.KafkaProducer(linger_ms=200, batch_size=2**19, **shared)
    while True:
        if records := [r for part in consumer.poll(200, BATCH).values() for r in part]:
            sent = [producer.send(*each) for each in outputs(records, [r.value for r in records])]
            producer.flush()
            assert all(delivery.succeeded() for delivery in sent)
            consumer.commit()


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
    parser.add_argument("contender", choices=["pyod", "bare", "quix"])
    for name in ("bootstrap-servers", "kafka-client", "group-id", "store"):
        parser.add_argument(f"--{name}")
    for name in ("input", "scores", "anomalies"):
        parser.add_argument(f"--{name}-topic")
    options, _ = parser.parse_known_args()
    torch.set_num_threads(1)
    peer = pickle.loads(Path(options.store, "peer.pickle").read_bytes())
    gc.freeze()
    gc.set_threshold(100_000)
    confluent = options.kafka_client == "confluent"

    def copy(records, values):
        """No decoding and no model: the key, and as many bytes as a result has."""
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
