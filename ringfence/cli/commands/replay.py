import math
from pathlib import Path
from typing import Any

from ringfence.cli.replaying import at_rate, at_speed, replay
from ringfence.files import Columns, as_records, open_file
from ringfence_core.codecs import decoder_for
from ringfence_core.kafka import connect
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore


def run(
    settings: Settings,
    file: Path,
    rate: float | None,
    speed: float | None,
    as_live_events: bool,
    **columns: Any,
) -> None:
    events = open_file(file, Columns.of(settings, columns))
    # If the store has a model, a table's columns are matched to its features, as in `score`.
    chunks = as_records(events, ModelStore(settings.store).layout())
    decoder = decoder_for(settings, events.columns.roles)
    schedule = at_speed(chunks, speed, decoder) if speed else at_rate(chunks, rate or math.inf)
    sent = replay(connect(settings.connection), settings.input_topic, schedule, as_live_events)
    done = (
        f"Published {sent:,} records as live events"
        if as_live_events
        else f"Replayed {sent:,} records"
    )
    print(f"{done} to {settings.input_topic}")
