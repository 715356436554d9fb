"""The detector alone, host memory to host memory, beside PyOD's two models. Needs no Kafka."""

import time
from functools import partial
from statistics import median

import numpy as np

import ringfence
from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.pyod_pair import BRIEFLY, PyodPair


def seconds(calls, rounds, clock=time.perf_counter):
    """Run the calls in turns, and return the median time of each."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for call, found in zip(calls, times, strict=True):
            start = clock()
            call()
            found.append(clock() - start)
    return list(map(median, times))


def on_cpu():
    """Time lone calls and runs of calls. A lone call finds the CPU's caches cold."""
    print_header("Features", "Rows", "Calls a turn", "Ringfence, µs a row", "PyOD", "Ratio")
    for width, many in {32: 1_000_000, 784: 50_000}.items():
        known = simulated_rows(5000, width, seed=1)
        options = BRIEFLY["autoencoder"] | {"device": "cpu"}
        pair = ringfence.fit(known, device="cpu"), PyodPair(known, options, BRIEFLY["svdd"])
        for count, calls, rounds in [(1, 1, 2000), (1, 100, 20), (many, 1, 5)]:
            rows = simulated_rows(count, width)
            turns = [partial(repeat, calls, each.score, rows) for each in pair]
            ours, theirs = 1e6 * np.array(seconds(turns, rounds)) / count / calls
            print_row(width, f"{count:,}", calls, ours, theirs, theirs / ours)


def repeat(times, call, rows):
    for _ in range(times):
        call(rows)


def training():
    rows = simulated_rows(100_000, 32)
    calls = [partial(ringfence.fit, rows, device="cpu"), partial(PyodPair, rows)]
    ours, theirs = seconds(calls, 1, time.process_time)
    print(f"CPU seconds to train on 100,000 rows: Ringfence {ours:.1f}, PyOD {theirs:.0f}.")


def main():
    parser = arguments(__doc__, data=False)
    works = {"cpu": on_cpu, "training": training}
    parser.add_argument("work", choices=works)
    works[parser.parse_args().work]()


if __name__ == "__main__":
    main()
