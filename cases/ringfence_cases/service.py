"""Keeps the cases up to date: once for a command, or for as long as a service runs."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import structlog

from ringfence_cases.collector import Collector
from ringfence_cases.database.connection import Database, DatabaseError
from ringfence_cases.database.erasures import carry_out
from ringfence_cases.database.evidence import Evidence
from ringfence_cases.database.retention import prune
from ringfence_cases.queue import Queue, TooFewEntitiesError
from ringfence_cases.ranker import Ranker
from ringfence_cases.relay import Relay
from ringfence_core.background import Repeating, in_background
from ringfence_core.kafka import KafkaError, connect
from ringfence_core.settings import Settings
from ringfence_core.store.files import StoreError
from ringfence_core.verdicts.feed import VerdictFeed
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.messages import Verdict

log = structlog.get_logger()

# New evidence is ranked after this long, or after so many times as long as the last build took.
# Shorter waits show a new bot sooner, and leave less time for collecting.
BUILD_SECONDS, WAIT_PER_BUILD = 3, 3
# Old rows are pruned this often. The queue is then built even with no new evidence, so that
# clearances and profiles expire.
PRUNE_SECONDS = 3600
# Kafka and the store are checked, and the store gets new verdicts, this often. A shorter interval
# reports an outage sooner, and sends more requests.
CHECK_SECONDS = 5
SOURCES = {KafkaError: "Kafka", StoreError: "the store", DatabaseError: "the database"}


def live_queue(settings: Settings, database: Database) -> Queue:
    """Catch up with the stream, rank it, and publish what has changed."""
    Evidence(database, settings.input_topic).check_topic()
    with closing(Ranker(settings, database)) as ranker, closing(VerdictFeed(settings)) as feed:
        verdicts = feed.poll()
        for fault in feed.faults.values():
            raise fault
        # Verdicts come first, so that they are compared with the profiles that the analyst saw.
        ranker.log_verdicts(verdicts)
        Collector(settings, database).catch_up()
        prune(database, settings.retention)
        ranker.rebuild()
        ranker.update()
        try:
            ranker.publish()
        except KafkaError as error:
            log.warning("changes of cases wait to be published", cause=str(error))
    assert ranker.ranking
    return ranker.ranking.queue


class CaseService:
    """Each task has a thread, so that a slow build or an outage does not hold up a verdict."""

    def __init__(self, settings: Settings, database: Database, *, ranks: bool = True) -> None:
        self._settings, self._database = settings, database
        self._evidence = Evidence(database, settings.input_topic)
        self.collector, self.ranker = Collector(settings, database), Ranker(settings, database)
        self._feed, self._relay = VerdictFeed(settings), Relay(settings, database)
        self._unlogged: list[Verdict] = []
        self._built_from: object = None
        self._built_at, self._build_seconds = -math.inf, 0.0
        self._stopping = threading.Event()
        self._collecting = Repeating("collecting", self._collect)
        self._copying = Repeating("copying alerts", self._copy_alerts, CHECK_SECONDS / 5)
        store = VerdictStore(settings.store)
        self.tasks = [
            self._collecting,
            # A consumer reconnects in silence, so an outage would look like a quiet topic.
            Repeating("reaching Kafka", connect(settings.connection).topics, CHECK_SECONDS),
            Repeating("erasing", lambda: carry_out(database, store.erasures()), CHECK_SECONDS),
        ]
        if ranks:
            self.tasks += [
                Repeating("reading verdicts", self._read_verdicts),
                Repeating("finding farms", self._build, is_heavy=True),
                Repeating("ranking", self.ranker.update, is_heavy=True),
                Repeating("publishing cases", self.ranker.publish),
                Repeating("publishing verdicts", self._relay.publish_verdicts),
                Repeating("storing verdicts", self._relay.store_verdicts, CHECK_SECONDS),
                Repeating("pruning", self._prune, PRUNE_SECONDS),
                self._copying,
            ]

    @contextmanager
    def running(self) -> Iterator[None]:
        # A wrong database is better reported now than tried again for ever.
        self._evidence.check_topic()
        with ExitStack() as stack:
            stack.callback(self.ranker.close)
            stack.callback(self._feed.close)
            stack.enter_context(in_background(*(task.run for task in self.tasks)))
            stack.callback(self._stopping.set)
            yield

    def faults(self) -> dict[str, str]:
        """What is failing just now, such as `Kafka`, and why."""
        errors = [(task.name, task.fault) for task in self.tasks]
        errors += list(self._feed.faults.items())
        return {
            next((s for kind, s in SOURCES.items() if isinstance(error, kind)), name): str(error)
            for name, error in errors
            if error
        }

    def why_not_ready(self) -> str | None:
        return "; ".join(f"{source}: {cause}" for source, cause in self.faults().items()) or None

    def _collect(self) -> None:
        self.collector.follow(self._stopping, self._collecting.recovered)

    def _copy_alerts(self) -> None:
        self._relay.copy_alerts(self._stopping, self._copying.recovered)

    def _read_verdicts(self) -> None:
        # The feed gives each verdict once, so they are kept until the database has them.
        self._unlogged += self._feed.poll()
        self.ranker.log_verdicts(self._unlogged)
        self._unlogged = []

    def _build(self) -> None:
        started = time.monotonic()
        if started - self._built_at > max(BUILD_SECONDS, WAIT_PER_BUILD * self._build_seconds):
            state = self._evidence.positions(), self._evidence.erasures()[1]
            if state != self._built_from:
                with suppress(TooFewEntitiesError):
                    self.ranker.rebuild()
                self._built_from, self._built_at = state, time.monotonic()
                self._build_seconds = self._built_at - started

    def _prune(self) -> None:
        prune(self._database, self._settings.retention)
        self._built_from = None
