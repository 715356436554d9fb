from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from ringfence.cli.csv_output import as_text, write_csv
from ringfence.cli.file_scoring import in_file_order, load_model
from ringfence.files import Columns, open_file
from ringfence_core.detector.model import Model
from ringfence_core.population import FeatureOutages
from ringfence_core.sample import segment_hashes
from ringfence_core.settings import Settings
from ringfence_schemas.batch import Batch, Mask

HEADER = ["id", "entity", "ts", "score", "p_value", "anomaly", "autoencoder", "svdd", "model"]


def run(settings: Settings, file: Path, version: str | None, **columns: Any) -> None:
    events = open_file(file, Columns.of(settings, columns))
    model = load_model(settings, version)
    outages = FeatureOutages(model)
    tables = (
        _results(model, batch, outages.observe(batch)) for batch in events.batches(model.layout)
    )
    roles = events.columns.roles.for_scoring(model.layout.roles)
    extra = [*["segment"] * bool(roles.segment_by), *map(_carried_title, roles.carry)]
    write_csv([*HEADER, *extra], tables)


def _carried_title(name: str) -> str:
    return f"fields.{name}" if name in (*HEADER, "segment") else name


def _optional_texts(cells: Iterable[object]) -> pa.Array:
    return as_text("" if cell is None else cell for cell in cells)


def _results(model: Model, batch: Batch, excused: Mask) -> pa.Table:
    scores = model.score(batch.features, excused, segment_hashes(batch.segments))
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
            "segment": absent if batch.segments is None else _optional_texts(batch.segments),
            **{_carried_title(name): _optional_texts(each) for name, each in batch.carried.items()},
        },
    )
