import math
from pathlib import Path
from typing import Any

from ringfence.cli.replaying import at_rate, at_speed, replay
from ringfence.files import Columns, open_file
from ringfence_core.kafka import connect
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore


def run(
    settings: Settings, file: Path, rate: float | None, speed: float | None, **columns: Any
) -> None:
    # If the store has a model, a table's columns are matched to its features, as in `score`.
    chunks = open_file(file, Columns(**columns)).records(ModelStore(settings.store).layout())
    schedule = at_speed(chunks, speed) if speed else at_rate(chunks, rate or math.inf)
    sent = replay(connect(settings.connection), settings.input_topic, schedule)
    print(f"Replayed {sent:,} records to {settings.input_topic}")
