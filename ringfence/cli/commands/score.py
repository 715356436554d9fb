from pathlib import Path
from typing import Any

import pyarrow as pa

from ringfence.cli.csv_output import as_text, write_csv
from ringfence.cli.file_scoring import in_file_order, load_model
from ringfence.files import Columns, open_file
from ringfence_core.detector.model import Model
from ringfence_core.population import FeatureOutages
from ringfence_core.settings import Settings
from ringfence_schemas.batch import Batch, Mask

HEADER = ["id", "entity", "ts", "score", "p_value", "anomaly", "autoencoder", "svdd", "model"]


def run(settings: Settings, file: Path, version: str | None, **columns: Any) -> None:
    events = open_file(file, Columns(**columns))
    model = load_model(settings, version)
    outages = FeatureOutages(model)
    tables = (
        _results(model, batch, outages.observe(batch)) for batch in events.batches(model.layout)
    )
    write_csv(HEADER, tables)


def _results(model: Model, batch: Batch, excused: Mask) -> pa.Table:
    scores = model.score(batch.features, excused)
    absent = pa.nulls(len(batch))
    return in_file_order(
        batch,
        {
            "id": as_text(batch.ids),
            "entity": as_text(batch.entities),
            "ts": pa.array([ts or None for ts in batch.ts], pa.int64()),
            "score": scores.score,
            "p_value": scores.p_value,
            "anomaly": scores.anomaly,
            "autoencoder": absent if scores.autoencoder is None else scores.autoencoder,
            "svdd": absent if scores.svdd is None else scores.svdd,
            "model": pa.repeat(model.version, len(batch)),
        },
    )
