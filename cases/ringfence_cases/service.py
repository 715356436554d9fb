"""Keeps the cases up to date: once for a command, or for as long as a service runs."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import structlog

from ringfence_cases.collector import Collector
from ringfence_cases.database.connection import Database, DatabaseError
from ringfence_cases.database.evidence import Evidence
from ringfence_cases.queue import Queue, TooFewEntitiesError
from ringfence_cases.ranker import Ranker
from ringfence_core.background import Repeating, in_background
from ringfence_core.kafka import KafkaError, connect
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feed import VerdictFeed
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Verdict

log = structlog.get_logger()

# New evidence is ranked after this long, or after so many times as long as the last build took.
# Shorter waits show a new bot sooner, and leave less time for collecting.
BUILD_SECONDS, WAIT_PER_BUILD = 3, 3
# With no new evidence the queue is still built this often, so that clearances and profiles expire.
IDLE_BUILD_SECONDS = 3600
# A shorter interval reports an outage of Kafka sooner, and opens more connections.
PROBE_SECONDS = 10


def live_queue(settings: Settings, database: Database) -> Queue:
    """Catch up with the stream, rank it, and publish what has changed."""
    evidence = Evidence(database, settings.input_topic)
    evidence.check_topic()
    feed, collector = VerdictFeed(settings), Collector(settings, evidence)
    with closing(Ranker(settings, database)) as ranker:
        verdicts = feed.poll()
        for fault in feed.faults.values():
            raise RingfenceError(fault)
        # Verdicts come first, so that they are compared with the profiles that the analyst saw.
        ranker.log_verdicts(verdicts)
        collector.catch_up()
        ranker.rebuild()
        ranker.update()
        try:
            ranker.publish()
        except KafkaError as error:
            log.warning("changes of cases wait to be published", cause=str(error))
    assert ranker.queue
    return ranker.queue


class CaseService:
    """Each task has a thread, so that a slow build or an outage does not hold up a verdict."""

    def __init__(self, settings: Settings, database: Database, *, ranks: bool = True) -> None:
        self._settings, self._evidence = settings, Evidence(database, settings.input_topic)
        self.collector = Collector(settings, self._evidence)
        self.ranker = Ranker(settings, database)
        self._feed = VerdictFeed(settings)
        self._unlogged: list[Verdict] = []
        self._built_from: object = None
        self._built_at, self._build_seconds = -math.inf, 0.0
        self._stopping = threading.Event()
        steps: dict[str, Callable[[], object]] = {
            "reading verdicts": self._read_verdicts,
            "finding farms": self._build,
            "ranking": self.ranker.update,
            "publishing cases": self.ranker.publish,
        }
        self._collecting = Repeating("collecting", self._collect)
        # A consumer reconnects in silence, so an outage would look like a quiet topic.
        reaching = Repeating("reaching Kafka", connect(settings.connection).topics, PROBE_SECONDS)
        self._tasks = [self._collecting, reaching]
        self._tasks += [Repeating(name, step) for name, step in steps.items() if ranks]

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._release)
            stack.callback(self._feed.close)
            for task in self._tasks:
                stack.enter_context(in_background(task.run))
            stack.callback(self._stopping.set)
            yield

    def faults(self) -> list[str]:
        """What is failing just now."""
        causes = [task.fault for task in self._tasks if task.fault]
        return list(dict.fromkeys([*causes, *self._feed.faults.values()]))

    def _collect(self) -> None:
        self.collector.follow(self._stopping, self._collecting.recovered)

    def _read_verdicts(self) -> None:
        # The feed gives each verdict once, so they are kept until the database has them.
        self._unlogged += self._feed.poll()
        self.ranker.log_verdicts(self._unlogged)
        self._unlogged = []

    def _build(self) -> None:
        started = time.monotonic()
        waited = started - self._built_at
        if waited > max(BUILD_SECONDS, WAIT_PER_BUILD * self._build_seconds):
            positions = self._evidence.positions()
            if positions != self._built_from or waited > IDLE_BUILD_SECONDS:
                with suppress(TooFewEntitiesError):
                    self.ranker.rebuild()
                self._built_from, self._built_at = positions, time.monotonic()
                self._build_seconds = self._built_at - started

    def _release(self) -> None:
        # The lease runs out by itself if the database is away.
        with suppress(DatabaseError):
            self.ranker.close()
