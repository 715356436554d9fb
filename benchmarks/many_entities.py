"""Time and memory of the queue for very many simulated entities, with farms planted among them."""

import resource
import time

import numpy as np

import ringfence
from benchmarks.common import arguments, print_header, print_row

WIDTH, FACTORS = 32, 8
FARMS, MEMBERS = 100, 100


def simulated(count, rng):
    """Correlated, skewed features. Each farm's members copy one ordinary entity, with noise."""
    mixing = rng.normal(size=(FACTORS, WIDTH)).astype(np.float32) / FACTORS**0.5
    rows = rng.standard_normal((count, FACTORS), np.float32) @ mixing
    rows += 0.5 * rng.standard_normal(rows.shape, np.float32)
    planted = FARMS * MEMBERS
    rows[:planted] = np.repeat(rows[:FARMS], MEMBERS, axis=0) + rng.normal(
        0, 0.05, (planted, WIDTH)
    )
    return np.exp(rows / 2)


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--entities", type=int, default=1_000_000)
    rows = simulated(parser.parse_args().entities, np.random.default_rng(0))
    start = time.perf_counter()
    queue = ringfence.triage(rows)
    farms = queue.farms()
    built = time.perf_counter() - start
    members = np.array([entity for farm in farms for entity in farm.entities])
    planted, waits = FARMS * MEMBERS, []
    for _ in range(15):
        batch = queue.next(20)
        start = time.perf_counter()
        queue.decide({each: "anomalous" if each < planted else "normal" for each in batch})
        queue.cases(20)
        waits.append(time.perf_counter() - start)
    print_header("Entities", f"{len(rows):,}")
    print_row("Seconds to the farms", built)
    print_row("Peak memory, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
    print_row("Farms found, of 100 planted", len(farms))
    print_row("Planted accounts in a farm, %", 100 * (members < planted).sum() / planted)
    print_row("Other accounts in a farm", int((members >= planted).sum()))
    print_row("Seconds from verdicts to the new queue, at most", max(waits))


if __name__ == "__main__":
    main()
