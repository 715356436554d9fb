"""Every metric of a worker, in one list."""

from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from ringfence_schemas.batch import Batch, Rejection
from ringfence_schemas.errors import Cause

log = structlog.get_logger()

SECONDS = (0.0005, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
SIZES = (1, 10, 100, 1_000, 10_000, 100_000, 1_000_000)


@dataclass
class BatchStats:
    """A batch's counts. They reach the metrics only once the batch is committed."""

    records: int
    events: int = 0
    alerts: int = 0
    muted: int = 0
    moved_features: int = 0
    rejections: list[Rejection] = field(default_factory=list)

    def add(self, part: Batch, alerts: int, moved_features: int) -> None:
        self.events += len(part)
        self.alerts += alerts
        self.moved_features = moved_features
        self.rejections += part.rejections


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "ringfence", registry=self.registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "ringfence", registry=self.registry)

        def histogram(name: str, meaning: str, bins: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(
                name, meaning, labels, "ringfence", registry=self.registry, buckets=bins
            )

        self.records = counter("records", "Input records committed. A block is one.")
        self.events = counter("events", "Events scored and confirmed.")
        self.alerts = counter("alerts", "Alerts published.")
        self.muted = counter("muted_alerts", "Alerts held back because their entity was cleared.")
        self.verdicts_failing = gauge("verdicts_failing", "1 while verdicts cannot be read.")
        self.dead_letters = counter("dead_letters", "Records or block rows refused.", "cause")
        self.batch_size = histogram("batch_events", "Events in a micro-batch.", SIZES)
        self.stage = histogram(
            "stage_seconds",
            "Time that a batch, or a part of it, spends in a stage.",
            SECONDS,
            "stage",
        )
        self.lag = gauge("lag_records", "Records not yet consumed.", "partition")
        self.stalled = gauge("stalled", "1 while the loop, or a partition with lag, stands still.")
        self.lost = counter("lost_records", "Records deleted by retention before they were read.")
        self.reconnects = counter("reconnects", "Fresh starts after a failure of Kafka.")
        self.alert_rate = gauge("alert_rate", "The setting: the share of normal events that alert.")
        self.drift = gauge("drift", "The number of features that have moved or broken.")
        self.model = Info("ringfence_model", "The version that is serving.", registry=self.registry)
        self.model_created = gauge("model_created_timestamp_seconds", "When it was trained.")
        self.model_failing = gauge("model_load_failing", "1 while the current version cannot load.")
        self.refit = gauge("last_refit_timestamp_seconds", "When the last refit ended.", "outcome")
        self._causes_logged: set[Cause] = set()
        for cause in Cause:
            self.dead_letters.labels(cause)

    def count(self, stats: BatchStats) -> None:
        """Add a batch to the metrics. Each cause of dead letters is also logged, once."""
        self.records.inc(stats.records)
        self.batch_size.observe(stats.events)
        self.alerts.inc(stats.alerts)
        self.muted.inc(stats.muted)
        self.drift.set(stats.moved_features)
        for cause, rejections in groupby(stats.rejections, attrgetter("cause")):
            first, *others = rejections
            self.dead_letters.labels(cause).inc(1 + len(others))
            if cause not in self._causes_logged:
                self._causes_logged.add(cause)
                log.warning("dead letter", cause=str(cause), detail=first.detail)
        self.events.inc(stats.events)

    def total(self, name: str) -> float:
        """A series' value, summed over its labels."""
        samples = (sample for metric in self.registry.collect() for sample in metric.samples)
        return sum(sample.value for sample in samples if sample.name == f"ringfence_{name}")
