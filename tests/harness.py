"""Drives the real product: its command, its worker, and a real broker."""

import csv
import io
import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from ringfence import cli
from ringfence_core.kafka import connect, embedded
from ringfence_core.kafka.reading import read_topic
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.logs import configure_logging
from ringfence_core.settings import Settings
from ringfence_schemas import decode_alert, decode_results, encode_event
from ringfence_schemas.records import Outgoing, Record, Records
from ringfence_worker.loop import Worker

RINGFENCE = str(Path(sys.executable).with_name("ringfence"))
RESULT_FIELDS = [
    "id",
    "entity",
    "ts",
    "score",
    "p_value",
    "anomaly",
    "autoencoder",
    "svdd",
    "model",
]


@dataclass
class Broker:
    address: str
    why_embedded: str | None = None


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


def run(*arguments):
    """The command, in this process, which spares each call torch's import."""
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    code = 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            cli.main(list(map(str, arguments)))
        except SystemExit as exit:
            code = exit.code
    configure_logging("info")
    return Outcome(code, out.buffer.getvalue().decode(), err.getvalue())


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} seconds"
        time.sleep(0.05)
    return result


def records_of(*values, key=None):
    made = (Record(2, 100 + n, 1_700_000_000_000, key, v, None) for n, v in enumerate(values))
    return Records.of("inputs", made)


def events(rows, prefix="e"):
    return [encode_event(r, id=f"{prefix}-{n}", entity=f"{prefix}{n}") for n, r in enumerate(rows)]


class Process(subprocess.Popen):
    """The command as a program of its own."""

    def __init__(self, arguments, folder):
        self._log = folder / f"{uuid.uuid4().hex}.log"
        with self._log.open("w") as log:
            super().__init__([RINGFENCE, *map(str, arguments)], stdout=log, stderr=log)

    @property
    def output(self):
        return self._log.read_text()

    @property
    def url(self):
        return until(lambda: self.logged("serving metrics"))[0]["url"].removesuffix("/metrics")

    def get(self, path):
        """The status and the text."""
        try:
            with urllib.request.urlopen(self.url + path) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.status, refusal.read().decode()

    def metric(self, name):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return sum(s.value for f in families for s in f.samples if s.name == f"ringfence_{name}")

    def logged(self, event):
        lines = self.output.splitlines(keepends=True)
        entries = [json.loads(line) for line in lines if line[0] == "{" and line[-1] == "\n"]
        return [entry for entry in entries if entry["event"].startswith(event)]


class Stream(ExitStack):
    """One deployment's topics, group and store."""

    def __init__(self, broker, folder, client, **changes):
        super().__init__()
        name = uuid.uuid4().hex[:8]
        own = [field for field in Settings.model_fields if field.endswith(("_topic", "group_id"))]
        self.values = {
            **{field: f"{name}-{Settings.model_fields[field].default}" for field in own},
            "bootstrap_servers": broker.address,
            "kafka_client": client,
            "store": str(folder / "models"),
            "database_url": f"sqlite:///{folder}/ringfence.db",
            "metrics_port": 0,
            "session_timeout": "6s",
            **({"kafka_api_version": embedded.API_VERSION} if broker.why_embedded else {}),
            **changes,
        }
        self.folder = folder
        self.settings = Settings(**self.values)
        self.client = connect(self.settings.connection)

    def flags(self, **changes):
        values = self.values | changes
        return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]

    def run(self, *arguments, **changes):
        return run(*arguments, *self.flags(**changes))

    def start(self, *arguments, **changes):
        process = self.enter_context(Process([*arguments, *self.flags(**changes)], self.folder))
        self.callback(process.kill)
        return process

    def create(self, topic, config=None, partitions=-1):
        admin = AdminClient({"bootstrap.servers": self.settings.bootstrap_servers})
        admin.create_topics([NewTopic(topic, partitions, config=config or {})])[topic].result()
        until(lambda: topic in self.client.topics())

    def publish(self, values, keys=None, headers=None, topic=None):
        topic = topic or self.settings.input_topic
        ensure_topics(self.client, [topic])
        with closing(self.client.producer()) as producer:
            producer.send(Outgoing(topic, keys or [None] * len(values), values, headers))
            producer.confirm()

    def read(self, topic, since=0):
        return [record for chunk in read_topic(self.client, topic, since) for record in chunk]

    def results(self):
        records = self.read(self.settings.scores_topic)
        return [result for record in records for result in decode_results(record.value)]

    def alerts(self):
        return [decode_alert(record.value) for record in self.read(self.settings.anomalies_topic)]

    def dead_letters(self):
        return self.read(self.settings.dead_letter_topic)

    @contextmanager
    def worker(self, **changes):
        """A worker on a thread. Yields a function that waits until it has handled so many."""
        worker = Worker(Settings(**self.values | changes))

        def handled(count):
            total = worker.metrics.total
            until(
                lambda: (
                    running.done() or total("events_total") + total("dead_letters_total") >= count
                )
            )
            return worker.metrics

        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(worker.run)
            try:
                yield handled
            finally:
                worker.stop()
            running.result()

    def work(self, count, **changes):
        with self.worker(**changes) as handled:
            return handled(count)
