"""Configures logging for Ringfence and the libraries that it uses."""

import logging
import re
import sys
import time

import structlog
from structlog.typing import EventDict, Processor

from ringfence_schemas.text import printable

CLIENT_LOGGERS = ("kafka", "librdkafka")


class OnceAMinute(logging.Filter):
    """Lets each distinct Kafka client message through once a minute, ignoring the numbers in it.

    In an outage a client logs the same line dozens of times a second, which buries the cause.
    """

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(CLIENT_LOGGERS):
            return True
        if (minute := time.monotonic() // 60) != self._minute:
            self._minute, self._seen = minute, set()
        pattern = re.sub(r"\d+", "", record.getMessage())
        is_new = pattern not in self._seen
        self._seen.add(pattern)
        return is_new


def _without_socket_traceback(record: logging.LogRecord) -> bool:
    """A lost connection is routine. kafka-python logs it with a traceback, like a crash."""
    error = record.exc_info[1] if record.exc_info else None
    if record.name.startswith(CLIENT_LOGGERS) and isinstance(error, OSError):
        record.msg, record.args, record.exc_info = f"{record.getMessage()}: {error}", (), None
    return True


def _escape_text(_logger: object, _level: str, entry: EventDict) -> EventDict:
    """Entries hold users' text, such as feature names, which must not control the terminal."""
    return {key: printable(each) if isinstance(each, str) else each for key, each in entry.items()}


def configure_logging(level: str) -> None:
    """Log to standard error: readable on a terminal, and JSON anywhere else."""
    common_fields: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[*common_fields, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda: logging.getLogger("ringfence"),
    )
    # Tracebacks are plain, because richer formatters print local variables, which can hold secrets.
    renderers: list[Processor] = (
        [
            _escape_text,
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback),
        ]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    handler = logging.StreamHandler()
    handler.addFilter(_without_socket_traceback)
    handler.addFilter(OnceAMinute())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *common_fields],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *renderers],
        )
    )
    # Libraries log only warnings and errors, because their debug output contains whole records.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("ringfence").setLevel(level.upper())
    logging.captureWarnings(True)
