"""Time and memory of the commands that an analyst runs every day. Simulated."""

import subprocess
import sys
import time
from functools import partial

from benchmarks.common import arguments, print_header, print_row, simulated_rows
from benchmarks.footprint import peak_megabytes
from benchmarks.track import Track, encode
from ringfence_core.kafka.reading import read_topic

BANNED, ALERTS = 50_000, 30_000


def measure(track, work, *command, **settings):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    flags += [f"--bootstrap-servers={track.address}", "--log-level=error"]
    pinned = ["taskset", "-c", str(track.contender_core), sys.executable, "-m", "ringfence"]
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        [*pinned, *command, *flags], stdout=subprocess.DEVNULL, cwd=track.folder
    )
    while process.poll() is None:
        time.sleep(0.02)
        peak = peak_megabytes(process) or peak
    assert process.returncode == 0
    print_row(work, f"{time.perf_counter() - start:.1f}", peak)


def stored_bytes(store):
    return sum(path.stat().st_size for path in store.rglob("*") if path.is_file())


def verdicts(track, entities):
    with track.topics(3) as (inputs, anomalies, feedback):
        track.publish(inputs, *encode(simulated_rows(entities, 32), "array"))
        topics = {"input_topic": inputs, "anomalies_topic": anomalies, "feedback_topic": feedback}
        store, ban_list = track.store(32), track.folder / "banned.txt"
        run = partial(measure, track, store=store, **topics)
        run("`label`, without the database", "label", "anomalous", "player-1")
        run("`cases`, the first time", "cases")
        run("`label`, with the database", "label", "anomalous", "player-2")
        ban_list.write_text("".join(f"player-{n}\n" for n in range(BANNED)))
        for day in (1, 2, 3):
            before = stored_bytes(store)
            run(f"A ban list of {BANNED:,}, day {day}", "label", "anomalous", "--from", ban_list)
            print_row("Bytes that it added to the store", "", stored_bytes(store) - before)
        run("`label`, after that list", "label", "anomalous", f"player-{BANNED}")


def alerts(track):
    with track.topics(2) as (inputs, anomalies):
        track.publish(inputs, *encode(1000 * simulated_rows(ALERTS, 784), "bin"))
        flag = f"--anomalies-topic={anomalies}"
        with track.running("ringfence", inputs, 784, flag) as (processes, group):
            next(at for at, done in track.progress(group, inputs, processes) if done == ALERTS)
        assert sum(map(len, read_topic(track.client, anomalies))) == ALERTS
        work = f"`alerts --cases`, on {ALERTS:,} alerts of 784 features"
        measure(track, work, "alerts", "--cases", anomalies_topic=anomalies)


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--entities", type=int, default=200_000, help="each with one event")
    entities = parser.parse_args().entities
    print_header("Work", "Seconds", "Peak memory, MB")
    with Track() as track:
        verdicts(track, entities)
        alerts(track)


if __name__ == "__main__":
    main()
