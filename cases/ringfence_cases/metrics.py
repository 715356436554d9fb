"""The metrics of the case service."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ringfence_cases.service import CaseService


class ServiceMetrics(Collector):
    def __init__(self, service: CaseService) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, ranking = self._service, self._service.ranker.ranking
        queue = ranking.queue if ranking else None
        yield CounterMetricFamily(
            "ringfence_cases_events", "Events added to profiles.", service.collector.events
        )
        gauges = {
            "entities": ("Entities in the last ranking.", len(queue.profiles) if queue else 0),
            "newest_event_timestamp_seconds": (
                "The time of the newest event in the last ranking.",
                queue.profiles.last_times.max() / 1000 if queue else 0,
            ),
            "faults": ("The things that are failing. /readyz names them.", len(service.faults())),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"ringfence_cases_{name}", meaning, value)
