"""Runs the case service as a process of its own, with metrics and probes."""

import signal
import threading
import time

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector

from ringfence_cases.database.connection import Database
from ringfence_cases.metrics import ServiceMetrics
from ringfence_cases.service import CaseService
from ringfence_core.detector.devices import limit_threads
from ringfence_core.endpoint import serving
from ringfence_core.settings import Settings

log = structlog.get_logger()


def serve(settings: Settings, *, ranks: bool) -> None:
    limit_threads(settings.threads)
    stopping, registry = threading.Event(), CollectorRegistry()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stopping.set())
    with Database(settings) as database:
        service = CaseService(settings, database, ranks=ranks)
        ProcessCollector(registry=registry)
        registry.register(ServiceMetrics(service))
        probes = {"/livez": lambda: None, "/readyz": service.why_not_ready}
        with service.running(), serving(settings, registry, probes):
            log.info("following cases", topic=settings.input_topic, database=database.name)
            # A signal that reaches another thread is handled only when this one wakes.
            while not stopping.is_set():
                time.sleep(0.2)
