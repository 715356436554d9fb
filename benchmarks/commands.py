"""Time and memory of every command, at a usual size and at ten times that. Simulated."""

import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import arguments, feature_names, print_header, print_row, simulated_rows
from benchmarks.footprint import peak_megabytes
from benchmarks.track import Track, encode
from ringfence_core.kafka.reading import read_topic
from ringfence_core.store.models import ModelStore
from ringfence_schemas import decode_alert

WIDTH, EVENTS_EACH, MONTH = 32, 5, 30
TOPICS = ["input", "scores", "anomalies", "dead-letter", "feedback", "cases", "shadow"]


class Site:
    """One deployment's topics and files, and what its commands took."""

    def __init__(self, track, entities, results):
        self.track, self.entities, self._results = track, entities, results
        self.folder = track.folder / f"site-{entities}"
        self.folder.mkdir()
        self.topics = dict(zip(TOPICS, track.enter_context(track.topics(len(TOPICS))), strict=True))

    def run(self, work, *command, **topics):
        """Run a command on one core. Without a `work`, it is not recorded."""
        flags = [f"--{name}-topic={topic}" for name, topic in (self.topics | topics).items()]
        flags += [f"--bootstrap-servers={self.track.address}", "--log-level=error"]
        pinned = [
            "taskset",
            "-c",
            str(self.track.contender_core),
            sys.executable,
            "-m",
            "ringfence",
        ]
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            [*pinned, *command, *flags], stdout=subprocess.DEVNULL, cwd=self.folder
        )
        while process.poll() is None:
            time.sleep(0.02)
            peak = peak_megabytes(process) or peak
        assert process.returncode == 0, command
        if work:
            self._results[work] += [time.perf_counter() - start, f"{peak:,}"]
            print(work, self._results[work], file=sys.stderr)

    def score_backlog(self, inputs, width, *flags):
        records = self.length(inputs)
        with self.track.running("ringfence", inputs, width, *flags) as (processes, group):
            next(
                at for at, done in self.track.progress(group, inputs, processes) if done == records
            )

    def length(self, topic):
        with closing(self.track.client.consumer(topic)) as consumer:
            return sum(map(len, consumer.bounds().values()))

    def stored_bytes(self):
        files = (self.folder / "models" / "verdicts").rglob("*")
        return sum(path.stat().st_size for path in files)


def add_traffic(site):
    """Each entity's events are on the topic and in a file. A hundredth of the records is bad."""
    count, parts = site.entities, []
    for seed in range(EVENTS_EACH):
        rows, is_bot = simulated_rows(count, WIDTH, seed), np.arange(count) % 200 == 0
        rows[is_bot, :4] *= 30
        keys, values = encode(rows, "named")
        values[seed::100] = [value[:-3] for value in values[seed::100]]
        site.track.publish(site.topics["input"], keys, values)
        columns = dict(zip(feature_names(WIDTH), rows.T, strict=True))
        parts.append(
            pa.table({"entity": [key.decode() for key in keys], "label": is_bot} | columns)
        )
    pyarrow.csv.write_csv(pa.concat_tables(parts), site.folder / "events.csv")


def on_files(site):
    site.run("`train --from`", "train", "--from", "events.csv", "--store", "other")
    for command in ("score", "embed", "evaluate", "backtest"):
        site.run(f"`{command}`", command, "events.csv")
    site.run("`backtest --against`", "backtest", "events.csv", "--against", "other")
    site.run("`cases --from`", "cases", "--from", "events.csv")


def on_topics(site):
    outputs = (f"--{name}-topic={site.topics[name]}" for name in ("anomalies", "dead-letter"))
    site.score_backlog(site.topics["input"], WIDTH, *outputs, f"--store={site.folder}/models")
    *_, alerts = read_topic(site.track.client, site.topics["anomalies"])
    site.run("`alerts --format csv`", "alerts", "--format=csv")
    site.run("`appeal`", "appeal", decode_alert(alerts.values[-1]).alert_id)
    site.run("`dead-letters`", "dead-letters")
    site.run("`record`", "record", "day.recording")
    with site.track.topics(1) as (spare,):
        site.run("`replay`", "replay", "day.recording", input=spare)


def on_accounts(site):
    site.run("`label`, without the database", "label", "anomalous", "player-1")
    site.run("`cases`, which fills the database", "cases")
    site.run("`farms`", "farms")
    site.run("`similar`", "similar", "player-2")
    site.run("`label`, with the database", "label", "anomalous", "player-2")
    site.run("`forget`", "forget", "player-3")


def on_ban_lists(site):
    names = (f"player-{n}\n" for n in range(0, site.entities, 4))
    (site.folder / "bans.txt").write_text("".join(names))
    ban = "label", "anomalous", "--from", "bans.txt"
    site.run("A ban list of a quarter of the entities", *ban)
    site.run("`train`, after that list", "train", "--no-promote")
    before = site.stored_bytes()
    for day in range(2, MONTH + 1):
        site.run(day == MONTH and "The same list, on the thirtieth day", *ban)
    print(f"The list took {before:,} bytes, and its repeats {site.stored_bytes() - before:,}.")
    site.run("`train`, after thirty lists", "train", "--no-promote")
    site.run("`verdicts`", "verdicts")
    site.run("`models`", "models")
    site.run(
        "`models shadow`", "models", "shadow", ModelStore(site.folder / "models").versions()[-1]
    )


def on_wide_alerts(site):
    count = site.entities * 3 // 20
    with site.track.topics(2) as (inputs, anomalies):
        site.track.publish(inputs, *encode(1000 * simulated_rows(count, 784), "bin"))
        site.score_backlog(inputs, 784, f"--anomalies-topic={anomalies}")
        assert site.length(anomalies) == count
        site.run("`alerts --cases`, at 784 features", "alerts", "--cases", anomalies=anomalies)


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--entities", type=int, nargs="+", default=[20_000, 200_000])
    sizes, results = parser.parse_args().entities, defaultdict(list)
    with Track() as track:
        for entities in sizes:
            site = Site(track, entities, results)
            add_traffic(site)
            site.run("`train`", "train")
            for work in (on_files, on_topics, on_accounts, on_ban_lists, on_wide_alerts):
                work(site)
    print_header("Work", *(each for n in sizes for each in (f"{n:,} entities: seconds", "Peak MB")))
    for work, cells in results.items():
        print_row(work, *cells)


if __name__ == "__main__":
    main()
