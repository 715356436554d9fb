"""Runs the case service as a process of its own, with metrics and probes."""

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector

from ringfence.cli.signals import on_stop_signal
from ringfence_cases.database.connection import Database
from ringfence_cases.metrics import ServiceMetrics
from ringfence_cases.service import CaseService
from ringfence_core.detector.devices import limit_threads
from ringfence_core.endpoint import serving
from ringfence_core.memory import tune_for_batches
from ringfence_core.settings import Settings

log = structlog.get_logger()


def serve(settings: Settings, *, ranks: bool) -> None:
    limit_threads(settings.threads)
    tune_for_batches()
    wait, registry = on_stop_signal(), CollectorRegistry()
    with Database(settings) as database:
        service = CaseService(settings, database, ranks=ranks)
        ProcessCollector(registry=registry)
        registry.register(ServiceMetrics(service))
        probes = {"/livez": lambda: None, "/readyz": service.why_not_ready}
        with service.running(), serving(settings, registry, probes):
            log.info("following cases", topic=settings.input_topic, database=database.name)
            wait()
