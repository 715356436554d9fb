from pathlib import Path
from typing import Any

from ringfence.cli.queues import build_queue, show_cases
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError


def run(
    settings: Settings, subject: str, file: Path | None, top: int, format: str, **columns: Any
) -> None:
    queue = build_queue(settings, file, columns)
    if subject not in queue:
        raise RingfenceError(f"{file or settings.input_topic} has no event of {subject!r}")
    show_cases(queue.explain(queue.similar(subject, top)), format)
