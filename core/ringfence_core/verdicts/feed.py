"""Follows verdicts as they are given, on the topic `feedback` and in the store."""

import time
from collections.abc import Generator

import structlog

from ringfence_core.kafka import KafkaError
from ringfence_core.settings import Settings
from ringfence_core.store.files import StoreError
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Verdict

log = structlog.get_logger()

# The store is listed, and a failed source is tried again, this often. A shorter time notices a
# verdict that was given without Kafka sooner, and sends more requests.
RETRY_SECONDS = 3


class VerdictFeed:
    """A verdict may come more than once, and in any order."""

    def __init__(self, settings: Settings, since: int = 0) -> None:
        """Stored verdicts from before `since` may be left out."""
        self._feedback, self._store = Feedback.of(settings), VerdictStore(settings.store)
        self._since = since
        self._read_files: set[str] = set()
        self._following: Generator[list[Verdict], None, None] | None = None
        self._next_try = 0.0
        self.faults: dict[str, RingfenceError] = {}
        """Why each source, `store` or `Kafka`, cannot be read just now."""

    def poll(self) -> list[Verdict]:
        """The new verdicts. The first call returns all so far, and later ones wait briefly."""
        is_due, verdicts = time.monotonic() >= self._next_try, []
        for source, read in (("store", self._from_store), ("Kafka", self._from_topic)):
            if is_due or (source == "Kafka" and self._following):
                try:
                    verdicts += read()
                    self.faults.pop(source, None)
                except (KafkaError, StoreError) as error:
                    if str(self.faults.get(source)) != str(error):
                        log.warning("verdicts not read", source=source, cause=str(error))
                    self.faults[source] = error
        if is_due:
            self._next_try = time.monotonic() + RETRY_SECONDS
        return self._completed(verdicts)

    def close(self) -> None:
        following, self._following = self._following, None
        if following:
            following.close()

    def _from_store(self) -> list[Verdict]:
        names = [name for name in self._store.names(self._since) if name not in self._read_files]
        verdicts = self._store.read(names)
        self._read_files.update(names)
        return verdicts

    def _from_topic(self) -> list[Verdict]:
        following, self._following = self._following, None
        if following:
            verdicts = next(following)
        elif self._feedback.feedback_topic in self._feedback.client.topics():
            verdicts, following = self._feedback.verdicts(), self._feedback.follow()
        else:
            return []
        self._following = following
        return verdicts

    def _completed(self, verdicts: list[Verdict]) -> list[Verdict]:
        """Look among the alerts for what a program's verdict may lack: its entity, and examples."""
        wanting = [v for v in verdicts if v.entity is None or v.label == "normal"]
        ledger = VerdictLedger(wanting)
        if ledger.lacking_examples():
            try:
                self._feedback.attach_examples(ledger)
            except KafkaError as error:
                log.warning("alerts not read, so verdicts lack examples", cause=str(error))
        completed = {each.identity: each for each in ledger}
        return [completed.get(each.identity, each) for each in verdicts]
