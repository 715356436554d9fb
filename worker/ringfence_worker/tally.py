"""What a worker has done so far."""

import time
from collections import Counter
from typing import Any

import structlog

from ringfence_schemas.batch import Batch

log = structlog.get_logger()

REPORT_SECONDS = 60


class Tally:
    def __init__(self) -> None:
        self.events = 0
        self.alerts = 0
        self.refused = Counter[str]()
        self.busy_seconds = 0.0
        self._next_report = 0.0

    def add(self, batch: Batch, alerts: int, seconds: float) -> None:
        """Count a batch that is committed. The log hears of each new cause of refusal once."""
        for refusal in batch.refusals:
            cause = str(refusal.cause)
            if cause not in self.refused:
                log.warning("dead letter", cause=cause, detail=refusal.detail)
            self.refused[cause] += 1
        self.busy_seconds += seconds
        self.alerts += alerts
        self.events += len(batch)
        if time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + REPORT_SECONDS
            log.info("progress", **self.counts())

    def counts(self) -> dict[str, Any]:
        return {"events": self.events, "alerts": self.alerts, "refused": dict(self.refused)}
