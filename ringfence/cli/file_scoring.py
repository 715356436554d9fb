"""What the commands that score files share."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import structlog

from ringfence_core.detector.devices import limit_threads
from ringfence_core.detector.model import Detector
from ringfence_core.settings import Settings
from ringfence_core.store import Store
from ringfence_schemas.batch import Batch

log = structlog.get_logger()


def load_model(settings: Settings, version: str | None) -> Detector:
    limit_threads(settings.threads)
    detector = Store(settings.store).load(version).to(settings.device)
    detector.alert_rate = settings.alert_rate
    return detector


def report_refusals(batch: Batch) -> None:
    examples = {refusal.cause: refusal.detail for refusal in batch.refusals}
    for cause, count in Counter(refusal.cause for refusal in batch.refusals).items():
        log.warning("input not scored", count=count, cause=str(cause), example=examples[cause])


def in_file_order(batch: Batch, columns: Mapping[str, object]) -> pa.Table:
    """The batch's columns, with an empty row wherever input was refused."""
    table = pa.table(columns)
    if not batch.refusals:
        return table
    report_refusals(batch)
    scored = zip(batch.records, batch.rows, range(len(batch)), strict=True)
    refused = ((refusal.record, refusal.row, None) for refusal in batch.refusals)
    places = sorted([*scored, *refused], key=lambda place: (place[0], place[1] or 0))
    return table.take(pa.array([index for _, _, index in places], pa.int64()))
