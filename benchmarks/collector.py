"""Events a second that one collector adds to PostgreSQL, beside one worker's rate. Simulated."""

import time
from itertools import pairwise

import numpy as np

from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.footprint import peak_megabytes
from benchmarks.track import Track, encode
from deploy.local_postgres import DEBIAN_FOLDERS, local_postgres
from ringfence_cases.database.connection import Database
from ringfence_cases.database.evidence import Evidence
from ringfence_core.settings import Settings

WIDTH = 32


def writes(url, topic, process, events):
    """Yield the time and the count of collected events after each write."""
    with Database(Settings(database_url=url)) as database:
        done = 0
        while done < events:
            assert process.poll() is None
            now = sum(each.next for each in Evidence(database, topic).positions().values())
            if now > done:
                yield time.perf_counter(), (done := now)
            time.sleep(0.1)


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=30_000_000)
    options = parser.parse_args()
    with (
        Track() as track,
        local_postgres(DEBIAN_FOLDERS[-1]) as server,
        track.topics(1) as (topic,),
    ):
        pairs = list(zip(*encode(simulated_rows(options.entities, WIDTH), "bin"), strict=True))
        # Entities come in another order each time, as they do in real traffic.
        for copy in range(options.events // options.entities):
            np.random.default_rng(copy).shuffle(pairs)
            track.publish(topic, *zip(*pairs, strict=True))
        print(f"A worker: {track.rate('ringfence', topic, options.events, WIDTH):,.0f} a second.")
        url = server.new_database()
        flags = "--collect-only", f"--database-url={url}"
        with track.running("cases", topic, WIDTH, *flags) as ((process,), _):
            marks = list(writes(url, topic, process, options.events))
            print(f"The collector's peak memory: {peak_megabytes(process):,} MB.")
    print_header("Events in a write", "Seconds since the last", "Events a second")
    for (start, before), (end, after) in [*pairwise(marks), (marks[0], marks[-1])]:
        print_row(f"{after - before:,}", end - start, f"{(after - before) / (end - start):,.0f}")
    print("\nThe last row is the whole run, after its first write.")


if __name__ == "__main__":
    main()
