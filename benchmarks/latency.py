"""From publishing an event to reading its result, beside a loop that only copies records."""

import re
import threading
import time
from contextlib import closing
from statistics import median

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.track import PARTITIONS, Track, encode

WIDTH = 32
WARM_UP_SECONDS = 1
NUMBER = re.compile(rb"player-(\d+)")


def latencies(track, contender, rate, seconds):
    """Each event's latency in milliseconds. Events are matched to results by numbered keys."""
    keys, values = encode(simulated_rows(1 + rate * (seconds + WARM_UP_SECONDS), WIDTH), "array")
    sent, received = np.zeros(len(keys)), np.zeros(len(keys))
    address = {"bootstrap.servers": track.address}
    producer = Producer(address | {"linger.ms": 5})

    def publish(inputs):
        start = time.perf_counter()
        for number in range(1, len(keys)):
            if (early := start + number / rate - time.perf_counter()) > 0:
                time.sleep(max(early, 0.001))
            sent[number] = time.perf_counter()
            producer.produce(inputs, values[number], keys[number])
        producer.flush()

    with (
        track.topics(1) as (inputs,),
        track.running(contender, inputs, WIDTH) as (_, scores),
        closing(Consumer(address | {"group.id": "latency", "fetch.wait.max.ms": 100})) as consumer,
    ):
        consumer.assign([TopicPartition(scores, partition, 0) for partition in range(PARTITIONS)])
        producer.produce(inputs, values[0], keys[0])
        assert consumer.poll(120), "the contender did not start"
        threading.Thread(target=publish, args=[inputs]).start()
        for _ in range(len(keys) - 1):
            result = consumer.poll(30)
            received[int(NUMBER.match(result.key())[1])] = time.perf_counter()
    return 1000 * (received - sent)[1 + rate * WARM_UP_SECONDS :]


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--broker", help="a broker that is already running")
    options = parser.parse_args()
    print_header("Events a second", "Contender", "p50, ms", "p99, ms")
    with Track(options.broker) as track:
        for rate, seconds in {10: 10, 10_000: 4}.items():
            found = {"ringfence": [], "bare": []}
            for _ in range(options.rounds):
                for contender, runs in found.items():
                    runs.append(np.percentile(latencies(track, contender, rate, seconds), [50, 99]))
            for contender, runs in found.items():
                print_row(f"{rate:,}", contender, *map(median, zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
