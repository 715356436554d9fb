"""Passes the console's verdicts on to `feedback` and the store, and copies in the alerts."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing

from ringfence_cases.database import cursors
from ringfence_cases.database.alerts import add_alerts
from ringfence_cases.database.connection import Database
from ringfence_cases.database.erasures import carry_out
from ringfence_cases.database.verdict_log import logged_after
from ringfence_core.kafka.reading import follow_from
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.messages import Verdict


class Relay:
    """Each step may be repeated after a failure, because a copy of a message changes nothing."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._feedback, self._store = Feedback.of(settings), VerdictStore(settings.store)

    def publish_verdicts(self) -> None:
        output = self._settings.output_format
        self._pass_on("feedback", lambda verdicts: self._feedback.publish(verdicts, output))

    def store_verdicts(self) -> None:
        self._pass_on("store", self._store.add)

    def copy_alerts(self, stopping: threading.Event, on_progress: Callable[[], object]) -> None:
        client, topic = self._feedback.client, self._settings.anomalies_topic
        if topic not in client.topics():
            return
        carry_out(self._database, self._store.erasures())
        with self._database.reading() as connection:
            stored = cursors.positions(connection)
        with closing(client.consumer(topic)) as consumer:
            bounds = consumer.bounds()
            starts = {p: stored.get(f"{topic} {p}", 0) for p in bounds}
            starts = {
                p: n if bounds[p].start <= n <= bounds[p].stop else bounds[p].start
                for p, n in starts.items()
            }
            for records in follow_from(consumer, starts):
                if records:
                    ends = {f"{topic} {p}": offset for p, offset in records.next_offsets().items()}
                    alerts = list(self._feedback.published_alerts(records))
                    with self._database.writing() as connection:
                        add_alerts(connection, alerts)
                        cursors.advance(connection, ends)
                on_progress()
                if stopping.is_set():
                    return

    def _pass_on(self, name: str, send: Callable[[Sequence[Verdict]], None]) -> None:
        with self._database.reading() as connection:
            last_id = cursors.positions(connection).get(name, 0)
            waiting = logged_after(connection, last_id, only_local=True)
        if waiting:
            send(list(waiting.values()))
            with self._database.writing() as connection:
                cursors.advance(connection, {name: max(waiting)})
