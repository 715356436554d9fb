"""The CPU that a refit takes, at one volume of traffic and at twenty times that. Simulated."""

import resource
import subprocess
import sys
import time
import uuid

from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.track import Track, encode
from ringfence_core.store.models import ModelStore


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--events", type=int, default=250_000)
    options = parser.parse_args()
    print_header("Client", "Events in the window", "Events read", "CPU seconds", "Seconds")
    with Track() as track, track.topics(1) as (topic,):
        keys, values = encode(simulated_rows(options.events, 32), "array")
        for copies, added in ((1, 1), (20, 19)):
            track.publish(topic, keys, values, added)
            for client in ("confluent", "kafka-python"):
                store = track.folder / uuid.uuid4().hex
                command = [
                    "taskset",
                    "-c",
                    str(track.contender_core),
                    sys.executable,
                    "-m",
                    "ringfence",
                ]
                command += ["train", f"--bootstrap-servers={track.address}", f"--store={store}"]
                command += [
                    f"--input-topic={topic}",
                    f"--kafka-client={client}",
                    "--log-level=error",
                ]
                before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                after, took = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - start
                used, models = sum(after[:2]) - sum(before[:2]), ModelStore(store)
                read = models.manifest(models.current()).training.rows["read"]
                print_row(client, f"{copies * options.events:,}", f"{read:,}", used, took)


if __name__ == "__main__":
    main()
