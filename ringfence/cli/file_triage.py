"""Builds the queue of a file's entities."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ringfence.cli.file_scoring import log_rejections
from ringfence.files import Columns, open_file
from ringfence.files.table import Table
from ringfence.triaging import EntityEvents, queue_of
from ringfence_cases.profiles import contexts_of
from ringfence_cases.queue import Queue
from ringfence_core.detector.devices import choose_device
from ringfence_core.settings import Settings
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.errors import RingfenceError
from ringfence_trainer.fitting import Options


def file_queue(settings: Settings, path: Path, columns: dict[str, Any]) -> Queue:
    file = open_file(path, Columns.of(settings, columns))
    layout = file.training_layout(None)
    if not layout:
        raise RingfenceError(f"{file.name} holds no event that can be read")
    passes = 0

    def read() -> Iterator[EntityEvents]:
        nonlocal passes
        passes += 1
        for batch in file.batches(layout):
            if passes == 1:
                log_rejections(batch)
            entities = list(map(str, batch.entities))
            yield EntityEvents(
                batch.features, entities, np.array(batch.ts, np.int64), contexts_of(batch)
            )

    options = Options(alert_rate=settings.alert_rate, device=choose_device(settings.device))
    queue = queue_of(read, layout, options)
    if isinstance(file, Table) and not file.names_entities(layout):
        # A verdict on the player "4711" is not about row 4711.
        return queue
    verdicts = VerdictLedger(VerdictStore(settings.store).read()).on_entities()
    return queue.with_verdicts(verdicts, settings.cleared_since)
