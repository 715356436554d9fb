from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog

from ringfence.files import Columns, open_file
from ringfence.files.labelled import LabelledSource
from ringfence.files.table import Table
from ringfence_core.codecs import decoder_for
from ringfence_core.detector.devices import choose_device, limit_threads
from ringfence_core.kafka import connect
from ringfence_core.kafka.window import topic_window
from ringfence_core.settings import Settings
from ringfence_core.sources import EventSource, RecordSource
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.feedback import Feedback
from ringfence_trainer.fitting import Options
from ringfence_trainer.refit import refit, train_candidate
from ringfence_trainer.schedule import run_nightly

log = structlog.get_logger()


def run(
    settings: Settings,
    file: Path | None,
    preset: str | None,
    shape: Sequence[int] | None,
    seed: int,
    include_replayed: bool,
    forget: bool,
    no_promote: bool,
    **columns: Any,
) -> None:
    limit_threads(settings.threads)
    store, device = ModelStore(settings.store), choose_device(settings.device)
    options = Options(
        preset, shape, seed, settings.alert_rate, device, progress=True, forget=forget
    )
    options = replace(options, cleared_for=settings.cleared_for)
    # Training from a file needs no broker, but if a broker is set, its verdicts are read.
    has_broker = not file or "bootstrap_servers" in settings.model_fields_set
    feedback = Feedback.of(settings) if has_broker else None

    described = Columns.of(settings, columns, mark=True)

    def run_once() -> None:
        nonlocal options
        source: EventSource
        if file:
            source = events = open_file(file, described)
        else:
            client, decoder = connect(settings.connection), decoder_for(settings, described.roles)
            source = topic_window(client, settings.input_topic, settings.window, decoder)
        if isinstance(source, RecordSource):
            source.skips_replays = not include_replayed
        if file and (columns["label"] or columns["normal"]):
            source = LabelledSource(events)
        elif isinstance(source, Table) and source.has_labels(source.layout(store.layout())):
            log.warning("rows labelled as anomalies are learned as normal: --label heeds them")
        train = train_candidate if no_promote else refit
        print(train(source, settings.store, options, feedback), flush=True)
        # On a schedule, `--forget` applies only to the first refit.
        options = replace(options, forget=False)

    if settings.train_at is None:
        run_once()
    else:
        run_nightly(run_once, store, settings.train_at)
