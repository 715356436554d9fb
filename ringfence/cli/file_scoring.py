"""What the commands that score files share."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import structlog

from ringfence_core.detector.devices import limit_threads
from ringfence_core.detector.model import Model
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore
from ringfence_schemas.batch import Batch

log = structlog.get_logger()


def load_model(settings: Settings, version: str | None) -> Model:
    limit_threads(settings.threads)
    model = ModelStore(settings.store).load(version).to(settings.device)
    model.alert_rate = settings.alert_rate
    return model


def log_rejections(batch: Batch) -> None:
    examples = {rejection.cause: rejection.detail for rejection in batch.rejections}
    for cause, count in Counter(rejection.cause for rejection in batch.rejections).items():
        log.warning("input not scored", count=count, cause=str(cause), example=examples[cause])


def in_file_order(batch: Batch, columns: Mapping[str, object]) -> pa.Table:
    """The batch's columns, with an empty row wherever input was refused."""
    table = pa.table(columns)
    if not batch.rejections:
        return table
    log_rejections(batch)
    scored = zip(batch.records, batch.rows, range(len(batch)), strict=True)
    refused = ((rejection.record, rejection.row, None) for rejection in batch.rejections)
    places = sorted([*scored, *refused], key=lambda place: (place[0], place[1] or 0))
    return table.take(pa.array([index for _, _, index in places], pa.int64()))
