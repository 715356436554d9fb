"""One configuration under audit: its topics, its store, its load and its worker processes."""

import random
import signal
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.audit import checker
from benchmarks.audit.feed import Feed
from ringfence_core.store.documents import Training
from ringfence_core.store.models import ModelStore

ROOT = Path(__file__).parents[2]
PYTHON = [sys.executable, "-X", "faulthandler"]
SESSION_SECONDS = 6
DELIVERY_SECONDS = 15
PATIENCE_SECONDS = 180


class AuditError(Exception):
    """The workers did not do what a fault calls for."""


class Configuration(NamedTuple):
    client: str
    exactly_once: bool
    program: str = "ringfence"

    def __str__(self):
        mode = "exactly-once" if self.exactly_once else "default"
        return f"{self.client}, {mode if self.program == 'ringfence' else self.program}"


def until(condition, awaited):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(KafkaException):
            if result := condition():
                return result
        time.sleep(0.25)
    raise AuditError(f"waited {PATIENCE_SECONDS} seconds for {awaited}")


class WorkerProcess(subprocess.Popen):
    def __init__(self, command, log):
        self.log = log
        with log.open("w") as output:
            super().__init__(command, stdout=output, stderr=output, cwd=ROOT)

    def abort(self):
        """Abort a worker that a failed audit left running, so that its log shows a traceback."""
        self.send_signal(signal.SIGABRT)
        self.send_signal(signal.SIGCONT)

    def said(self, *words):
        """How many lines of the log hold all of these words."""
        return sum(all(w in line for w in words) for line in self.log.read_text().splitlines())


class Deployment(ExitStack):
    def __init__(self, configuration, servers, folder, detectors, rate, seed):
        super().__init__()
        name = f"{configuration.client}-{int(configuration.exactly_once)}-{uuid.uuid4().hex[:6]}"
        config = {"bootstrap.servers": servers, "log_level": 0, "reconnect.backoff.max.ms": 1000}
        self.configuration = configuration
        self.names = checker.Names(*(f"{name}-{role}" for role in checker.Names._fields))
        self.random = random.Random(seed)
        self.admin = AdminClient(config)
        self.feed = Feed(servers, self.names.input_topic, rate, seed)
        self.store = ModelStore(folder / name / "models")
        self.workers: list[WorkerProcess] = []
        self.sound_models: list[str] = []
        self._observer = self.enter_context(Consumer(config | {"group.id": self.names.group_id}))
        self._servers = servers
        self._detectors = detectors
        self._logs = (folder / name / f"worker-{n}.log" for n in count())

    def start(self):
        stamped = {"message.timestamp.type": "LogAppendTime"}
        topics = [NewTopic(topic, self.feed.partitions, config=stamped) for topic in self.names[1:]]
        for creation in self.admin.create_topics(topics).values():
            creation.result()
        self.promote_next_model()
        self.feed.start()
        self.callback(self.feed.stop)
        self.add_worker()

    def add_worker(self):
        """Returns once the new worker has joined the group."""
        settings = self.names._asdict() | {
            "bootstrap_servers": self._servers,
            "kafka_client": self.configuration.client,
            "exactly_once": self.configuration.exactly_once,
            "store": self.store.name,
            "device": "cpu",
            "alert_rate": 0.01,
            "metrics_port": 0,
            "session_timeout": f"{SESSION_SECONDS}s",
            "delivery_timeout": f"{DELIVERY_SECONDS}s",
        }
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        command = [*PYTHON, "-m", self.configuration.program, "worker", *flags]
        worker = self.enter_context(WorkerProcess(command, next(self._logs)))
        self.callback(worker.abort)
        self.workers.append(worker)
        self.until(lambda: worker.said("partitions assigned"), f"{worker.log} to join")

    def take_worker(self):
        """Remove a random worker from those that the audit expects to stay alive, and return it."""
        return self.workers.pop(self.random.randrange(len(self.workers)))

    def dismiss(self, worker):
        worker.send_signal(signal.SIGTERM)
        if worker.wait(PATIENCE_SECONDS):
            raise AuditError(f"{worker.log} exited with {worker.returncode} on SIGTERM")

    def add_model(self):
        detector = self._detectors[len(self.sound_models) % len(self._detectors)]
        return self.store.add(detector, Training("audit"))

    def promote_next_model(self):
        self.sound_models.append(self.add_model())
        self.store.promote(self.sound_models[-1])

    def until(self, condition, awaited):
        def met():
            for worker in self.workers:
                if worker.poll() is not None:
                    raise AuditError(f"{worker.log} exited with {worker.returncode}")
            return condition()

        return until(met, f"{awaited} ({self.configuration})")

    def catch_up(self):
        """Wait until the group has committed all that was sent so far."""
        self.until(lambda: self.feed.flush(1), "the input to be acknowledged")
        ends = dict(self.feed.ends)

        def caught_up():
            committed = self._committed()
            return all(committed.get(partition, 0) >= end for partition, end in ends.items())

        self.until(caught_up, "the workers to catch up")

    def finish(self, events):
        self.feed.stop()
        self.feed.send(events - self.feed.sent)
        self.catch_up()
        while self.workers:
            self.dismiss(self.workers.pop())

    def check(self):
        evidence = checker.gather(self._servers, self.names)
        exactly_once = self.configuration.exactly_once
        inputs = self.feed.acknowledged
        return checker.check(inputs, evidence, set(self.sound_models), exactly_once=exactly_once)

    def _committed(self):
        # The admin client is not used here, because it can abort this process when a coordinator
        # dies.
        places = [TopicPartition(self.names.input_topic, p) for p in range(self.feed.partitions)]
        return {place.partition: place.offset for place in self._observer.committed(places, 5)}
