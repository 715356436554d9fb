import logging
import re
import sys
import time

import structlog
from structlog.typing import Processor


class OnceAMinute(logging.Filter):
    """In an outage a Kafka client repeats itself dozens of times a second, and buries the cause."""

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("kafka", "librdkafka")):
            return True
        if (minute := time.monotonic() // 60) != self._minute:
            self._minute, self._said = minute, set()
        gist = re.sub(r"\d+", "", record.getMessage())
        is_new = gist not in self._said
        self._said.add(gist)
        return is_new


def configure_logging(level: str) -> None:
    """Log to standard error: readable on a terminal, and JSON anywhere else."""
    stamps: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda: logging.getLogger("ringfence"),
    )
    # The plain formatter, because the others print local variables, and those hold secrets.
    renderers: list[Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    handler = logging.StreamHandler()
    handler.addFilter(OnceAMinute())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *stamps],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *renderers],
        )
    )
    # Libraries stay at warnings: their debug output holds whole records.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("ringfence").setLevel(level.upper())
    logging.captureWarnings(True)
