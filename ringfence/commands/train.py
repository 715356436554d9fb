from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ringfence.files import Columns, open_file
from ringfence_schemas.sources import EventSource
from ringfence_trainer.fitting import Options
from ringfence_trainer.refit import refit
from ringfence_trainer.window import TopicWindow
from ringfence_worker.detector.devices import choose_device
from ringfence_worker.kafka import connect
from ringfence_worker.settings import Settings
from ringfence_worker.store import Store


def run(
    settings: Settings,
    file: Path | None = None,
    preset: str | None = None,
    shape: Sequence[int] | None = None,
    seed: int = 0,
    include_replayed: bool = False,
    **columns: Any,
) -> None:
    source: EventSource
    if file:
        source = open_file(file, Columns(**columns))
    else:
        client = connect(settings.connection)
        source = TopicWindow(client, settings.input_topic, settings.window, include_replayed)
    options = Options(
        preset or "default",
        shape,
        seed,
        settings.alert_rate,
        choose_device(settings.device),
        progress=True,
    )
    print(refit(source, Store(settings.store), options))
