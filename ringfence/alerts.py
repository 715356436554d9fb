"""Reading the alerts topic."""

from collections.abc import Iterator

import msgspec
import structlog

from ringfence_schemas.messages import Alert
from ringfence_schemas.wire import decode_alert
from ringfence_worker.kafka import connect
from ringfence_worker.kafka.reading import read_topic
from ringfence_worker.settings import Settings

log = structlog.get_logger()


def read_alerts(
    settings: Settings, since: int = 0, until: int | None = None, *, follow: bool = False
) -> Iterator[Alert]:
    """The alerts published in a time range."""
    client = connect(settings.connection)
    for records in read_topic(client, settings.anomalies_topic, since, until, follow=follow):
        for record in records:
            try:
                yield decode_alert(record.value or b"")
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                position = {"partition": record.partition, "offset": record.offset}
                log.warning("not an alert", cause=str(error), **position)
