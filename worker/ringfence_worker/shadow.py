"""Scores the worker's batches with a second model, and reports only how the two compare.

All of it runs on a thread of its own, which rests between batches and skips those that it has no
time for. So a shadow that is slow, or fails, costs the live model little.
"""

import threading
import time
from collections import deque
from contextlib import suppress

import numpy as np

from ringfence_core.background import Repeating
from ringfence_core.codecs import decoder_for
from ringfence_core.kafka import Client
from ringfence_core.kafka.topics import publish
from ringfence_core.scoring import Scored, StreamScorer
from ringfence_core.settings import Settings
from ringfence_core.shadow import ShadowReport
from ringfence_core.store.models import ModelStore
from ringfence_schemas.records import Outgoing
from ringfence_schemas.wire import OutputFormat

# The shadow takes at most this share of a core. More compares more of a backlog, and slows it down.
CPU_SHARE = 0.2
# Parts of batches wait up to so many values. More lose fewer in a burst, and take more memory.
WAITING_VALUES = 2**22
# Shorter intervals show a change sooner, and cost more requests and more records to read.
LOOK_SECONDS, REPORT_SECONDS = 1, 5
# A report names the entities whose names fit in so many characters, which keeps it in one record.
MAX_NAME_CHARACTERS = 200_000


class Shadow:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings, self._store = client, settings, ModelStore(settings.store)
        self._waiting: deque[Scored] = deque()
        # Each count is written by one thread only.
        self._added = self._taken = self._skipped = self._skips_reported = 0
        self._is_wanted = True
        self._scorer: StreamScorer | None = None
        self._reports: dict[tuple[str, str], ShadowReport] = {}
        self._next_look = self._next_report = 0.0
        self._stopping = threading.Event()

    def offer(self, scored: Scored) -> None:
        """The only call that the main loop makes. It never waits and never fails."""
        if self._is_wanted and self._added - self._taken < WAITING_VALUES:
            self._added += _size(scored)
            self._waiting.append(scored)
        elif self._is_wanted:
            self._skipped += len(scored.batch)

    def watch(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        Repeating("the shadow model", self._step, pause_seconds=0.05).run(stopping)
        # What is left is worth one more try, and its failure is of no interest.
        self._next_report = 0
        with suppress(Exception):
            self._step()

    def _step(self) -> None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + LOOK_SECONDS
            self._follow_store()
        for _ in range(len(self._waiting)):
            started, live = time.thread_time(), self._waiting.popleft()
            self._taken += _size(live)
            if self._scorer and self._scorer.model.version != live.model.version:
                self._compare(live, self._scorer.score_again(live))
            self._stopping.wait((time.thread_time() - started) * (1 / CPU_SHARE - 1))
        if self._reports and time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + REPORT_SECONDS
            reports, self._reports = list(self._reports.values()), {}
            reports[-1].skipped = self._skipped - self._skips_reported
            self._skips_reported += reports[-1].skipped
            values = list(map(OutputFormat.MSGPACK.encoder, reports))
            publish(
                self._client, Outgoing(self._settings.shadow_topic, [None] * len(values), values)
            )

    def _follow_store(self) -> None:
        trial = self._store.trial()
        self._is_wanted = trial is not None
        if trial is None:
            self._scorer = None
        elif not self._scorer or self._scorer.model.version != trial.version:
            self._scorer, self._skips_reported = None, self._skipped
            model = self._store.load(trial.version).to(self._settings.device)
            model.alert_rate = self._settings.alert_rate
            self._scorer = StreamScorer(model, decoder_for(self._settings))

    def _compare(self, live: Scored, shadow: Scored) -> None:
        versions = live.model.version, shadow.model.version
        report = self._reports.setdefault(versions, ShadowReport(*versions))
        for scored, side in ((live, report.live), (shadow, report.shadow)):
            flagged = np.flatnonzero(scored.scores.anomaly & ~scored.replayed).tolist()
            side.events += int((~scored.replayed).sum())
            side.alerts += len(flagged)
            room = MAX_NAME_CHARACTERS // 2 - sum(map(len, side.entities))
            for name in {str(scored.batch.entities[event]) for event in flagged} - side.entities:
                if (room := room - len(name)) < 0:
                    report.is_complete = False
                    break
                side.entities.add(name)


def _size(scored: Scored) -> int:
    """Records count too, since one that was refused has no values, and still takes memory."""
    return scored.batch.features.size + len(scored.records) * scored.model.layout.width
