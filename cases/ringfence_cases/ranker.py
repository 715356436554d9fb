"""Turns the database's profiles and verdicts into a queue, and writes down what has changed."""

import time
from collections.abc import Sequence
from contextlib import closing

import msgspec
import structlog

from ringfence_cases.case_changes import case_changes
from ringfence_cases.current_model import CurrentModel
from ringfence_cases.database import case_log
from ringfence_cases.database.board import HEAD_CASES, RANKER, Board, write_board
from ringfence_cases.database.connection import Database
from ringfence_cases.database.evidence import Evidence
from ringfence_cases.database.lease import LEASE_MS, Lease
from ringfence_cases.database.retention import prune
from ringfence_cases.database.verdict_log import VerdictLog
from ringfence_cases.queue import Queue
from ringfence_core.kafka import connect
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.settings import Settings
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas.batch import as_features
from ringfence_schemas.messages import Verdict
from ringfence_schemas.records import Outgoing

log = structlog.get_logger()


class Ranker:
    """Any number may run, but only the one that holds the lease writes and publishes.

    `log_verdicts`, `rebuild`, `update` and `publish` may each be called from a thread of its own.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._evidence, self._log = Evidence(database, settings.input_topic), VerdictLog(database)
        self._models, self._lease = CurrentModel(settings), Lease(database, RANKER)
        self._ledger, self._last_verdict = VerdictLedger(), 0
        self._built: Queue | None = None
        self._ranked_from: tuple[Queue, int] | None = None
        self._written: Queue | None = None
        self._renewal_due = 0.0
        self.queue: Queue | None = None
        """The latest queue. It is replaced, and never changed."""

    def log_verdicts(self, verdicts: Sequence[Verdict]) -> None:
        if verdicts and (new := self._log.unlogged(verdicts)):
            self._log.add(self._with_baselines(new))

    def rebuild(self) -> None:
        """Find the farms and the signals again. This is the slow part."""
        model = self._models.get()
        prune(self._database, self._settings.retention)
        profiles = self._evidence.read(model.layout)
        self._built = Queue(profiles, model, earlier_farms=Board(self._database).last_farms())

    def update(self) -> None:
        """Apply the logged verdicts to the last build, and write the result down."""
        logged, built = self._log.after(self._last_verdict), self._built
        self._ledger.add(logged.values())
        self._last_verdict = max(logged, default=self._last_verdict)
        if built and self._ranked_from != (built, self._last_verdict):
            self.queue = built.with_verdicts(
                self._ledger.on_entities(), self._settings.cleared_since
            )
            self._ranked_from = built, self._last_verdict
        if self.queue and self._holds_lease() and self._written is not self.queue:
            self._write(self.queue)

    def publish(self) -> None:
        """Send the changes of cases to their topic. After a crash, some may be sent twice."""
        topic, output = self._settings.cases_topic, self._settings.output_format
        while self._written:
            with self._database.reading() as connection:
                changes = case_log.unpublished(connection)
            if not changes:
                return
            client = connect(self._settings.connection)
            ensure_topics(client, [topic])
            keys = [str(change.entity).encode() for change in changes]
            values = list(map(output.encoder, changes))
            with closing(client.producer()) as producer:
                producer.send(Outgoing(topic, keys, values, [output.headers] * len(keys)))
                producer.confirm()
            with self._database.writing() as connection:
                case_log.mark_published(connection, changes[-1])

    def close(self) -> None:
        if self._written:
            self._lease.release()

    def _holds_lease(self) -> bool:
        if time.monotonic() > self._renewal_due or not self._written:
            with self._database.writing() as connection:
                if not self._lease.take(connection):
                    self._written = None
                    return False
            self._renewal_due = time.monotonic() + LEASE_MS / 3000
        return True

    def _write(self, queue: Queue) -> None:
        head, farms = queue.cases(HEAD_CASES), queue.farms()
        with self._database.reading() as connection:
            present, last_change = case_log.present_cases(connection), case_log.last_id(connection)
        verdicts, rate = self._ledger.on_entities(), self._settings.case_rate
        changes = case_changes(present, queue, farms, verdicts, rate)
        with self._database.writing() as connection:
            # The lease may have run out meanwhile, and another ranker may have written.
            if self._lease.take(connection) and case_log.last_id(connection) == last_change:
                write_board(connection, head, farms)
                case_log.log_changes(connection, changes)
                self._written = queue
        log.debug("queue written", entities=len(queue.profiles), changes=len(changes))

    def _with_baselines(self, verdicts: list[Verdict]) -> list[Verdict]:
        """Add a cleared entity's recent mean to its examples, unless it has played on since."""
        cleared = {str(v.entity) for v in verdicts if v.label == "normal" and v.entity is not None}
        if not cleared:
            return verdicts
        profiles = self._evidence.read(self._models.get().layout, cleared)
        numbers = {entity: number for number, entity in enumerate(profiles.entities)}

        def with_baseline(verdict: Verdict) -> Verdict:
            number = numbers.get(str(verdict.entity)) if verdict.label == "normal" else None
            if number is None or profiles.last_times[number] > verdict.time:
                return verdict
            baseline = as_features(profiles.recent.mean[number, :-1], profiles.layout)
            return msgspec.structs.replace(verdict, examples=[*verdict.examples, baseline])

        return list(map(with_baseline, verdicts))
