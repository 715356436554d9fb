from pathlib import Path
from typing import Any

from ringfence.files import Columns, open_file
from ringfence.publishing import replay
from ringfence_worker.kafka import connect
from ringfence_worker.settings import Settings


def run(settings: Settings, file: Path, rate: float | None, **columns: Any) -> None:
    records = open_file(file, Columns(**columns)).records()
    sent = replay(connect(settings.connection), settings.input_topic, records, rate)
    print(f"Replayed {sent:,} records to {settings.input_topic}")
