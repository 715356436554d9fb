"""Turns the database's profiles and verdicts into a queue, and writes down what has changed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from ringfence_cases.case_changes import case_changes
from ringfence_cases.current_model import CurrentModel
from ringfence_cases.database import case_log, verdict_log
from ringfence_cases.database.board import HEAD_CASES, RANKER, Board, write_board
from ringfence_cases.database.connection import Database, lock
from ringfence_cases.database.erasures import erased_since, last_erasure
from ringfence_cases.database.evidence import Evidence
from ringfence_cases.database.lease import LEASE_MS, Lease
from ringfence_cases.database.tables import leases
from ringfence_cases.examples import with_examples
from ringfence_cases.queue import Queue
from ringfence_core.codecs import encoder_for
from ringfence_core.kafka import connect
from ringfence_core.kafka.topics import publish
from ringfence_core.settings import Settings
from ringfence_core.verdicts.erasures import key_of
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas.messages import Case, CaseChange, Farm, Verdict
from ringfence_schemas.records import Outgoing

# So many new farms lead the console's queue. More put lone cheaters further down.
NEW_FARMS = 3
# Each verdict moves many entities past the bar, so it is looked at only after so many times as long
# as that last took. A shorter wait opens cases sooner, and opens and closes more of them.
WAIT_PER_BAR = 20
# More changes in one transaction take less time in all, and hold up verdicts for longer.
CHANGES_AT_ONCE = 300


@dataclass(frozen=True, eq=False)
class Build:
    """A queue with no verdicts, from which the erasures up to `erasure` are gone."""

    queue: Queue
    erasure: int


@dataclass(frozen=True, eq=False)
class Ranking:
    """A build with the verdicts up to `last_verdict`. It is replaced, and never changed."""

    build: Build
    last_verdict: int
    erasure: int
    verdicts: dict[str, Verdict]
    queue: Queue
    head: list[Case]
    new_farms: list[Case]
    """The leaders of the riskiest farms in which nobody has a verdict."""
    farms: dict[str, Farm]


class Ranker:
    """Any number may run, but only the one that holds the lease writes and publishes.

    `log_verdicts`, `rebuild`, `update` and `publish` may each be called from a thread of its own.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._evidence = Evidence(database, settings.input_topic)
        self._models, self._lease = CurrentModel(settings), Lease(database, RANKER)
        self._ledger = VerdictLedger()
        self._build: Build | None = None
        self._written: Ranking | None = None
        self._barred: Ranking | None = None
        self._renewal_due = self._bar_due = 0.0
        self.ranking: Ranking | None = None

    def log_verdicts(self, verdicts: Sequence[Verdict]) -> None:
        if not verdicts:
            return
        with self._database.reading() as connection:
            new = verdict_log.unlogged(connection, verdicts)
        if not new:
            return
        # A database that has no evidence yet needs no model for this.
        if self._evidence.positions():
            new = with_examples(new, self._database, self._models.get().layout)
        with self._database.writing() as connection:
            verdict_log.log_verdicts(connection, new)

    def rebuild(self) -> None:
        """Find the farms and the signals again. This is the slow part."""
        model, (_, erasure) = self._models.get(), self._evidence.erasures()
        profiles, farms = self._evidence.read(model.layout), Board(self._database).last_farms()
        self._build = Build(Queue(profiles, model, earlier_farms=farms), erasure)

    def update(self) -> None:
        """Apply the logged verdicts to the last build, and write the result down."""
        if not (build := self._build):
            return
        with self._database.reading() as connection:
            erasure = last_erasure(connection)
            # After an erasure the verdicts are read from the start, without the erased ones.
            last = self.ranking if self.ranking and self.ranking.erasure == erasure else None
            last_verdict = last.last_verdict if last else 0
            logged = verdict_log.logged_after(connection, last_verdict)
            gone = erased_since(connection, build.erasure)
        if logged or not last or last.build is not build:
            self._ledger = self._ledger if last else VerdictLedger()
            self._ledger.add(logged.values())
            verdicts, queue = self._ledger.on_entities(), build.queue
            if gone:
                queue = queue.without(e for e in queue.profiles.entities if key_of(e) in gone)
            queue = queue.with_verdicts(verdicts, self._settings.cleared_since)
            head, farms = queue.cases(HEAD_CASES), {farm.id: farm for farm in queue.farms()}
            last_verdict = max(logged, default=last_verdict)
            new = (f.entities[0] for f in farms.values() if f.undecided == len(f.entities) > 0)
            leaders = queue.explain(islice(new, NEW_FARMS))
            self.ranking = Ranking(
                build, last_verdict, erasure, verdicts, queue, head, leaders, farms
            )
        if self.ranking and self._may_write():
            is_bar_due = self._barred is not self.ranking and time.monotonic() > self._bar_due
            if is_bar_due or self._written is not self.ranking:
                self._write(self.ranking, with_bar=is_bar_due)

    def publish(self) -> None:
        """Send the changes of cases to their topic. After a crash, some may be sent twice."""
        topic, output = self._settings.cases_topic, self._settings.output_format
        while self._written:
            with self._database.reading() as connection:
                changes = case_log.unpublished(connection)
            if not changes:
                return
            keys = [str(change.entity).encode() for change in changes.values()]
            values = list(map(encoder_for(self._settings, topic, CaseChange), changes.values()))
            headers = [output.headers] * len(keys)
            publish(connect(self._settings.connection), Outgoing(topic, keys, values, headers))
            with self._database.writing() as connection:
                case_log.mark_published(connection, max(changes))

    def close(self) -> None:
        self._lease.release()

    def _may_write(self) -> bool:
        """The lease is first taken with a write, so that nobody reads an old queue as current."""
        if self._written and time.monotonic() > self._renewal_due:
            with self._database.writing() as connection:
                self._written = self._written if self._lease.take(connection) else None
            self._renewal_due = time.monotonic() + LEASE_MS / 3000
        return bool(self._written) or not self._lease.is_held()

    def _write(self, ranking: Ranking, *, with_bar: bool) -> None:
        started = time.monotonic()
        with self._database.reading() as connection:
            last_change, present = case_log.last_id(connection), case_log.present_cases(connection)
        farms, rate = list(ranking.farms.values()), self._settings.case_rate if with_bar else None
        changes = case_changes(present, ranking.queue, farms, ranking.verdicts, rate)
        opened = {str(each.entity) for each in changes if each.state == "open"} - present.keys()
        for start in range(0, len(changes) or 1, CHANGES_AT_ONCE):
            with self._database.writing() as connection:
                # Meanwhile another ranker may have taken over, or an entity may have been erased.
                lock(connection, leases)
                state = case_log.last_id(connection), last_erasure(connection)
                if state != (last_change, ranking.erasure) or not self._lease.take(connection):
                    return
                if not start:
                    write_board(connection, ranking.head, farms)
                case_log.log_changes(connection, changes[start : start + CHANGES_AT_ONCE], opened)
                last_change = case_log.last_id(connection)
            # Whoever waits for the database gets a turn.
            time.sleep(0.01)
        self._written = ranking
        if with_bar:
            self._barred, ended = ranking, time.monotonic()
            self._bar_due = ended + WAIT_PER_BAR * (ended - started)
