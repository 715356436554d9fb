from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ringfence.cli.csv_output import as_text, write_csv
from ringfence.cli.file_scoring import in_file_order, load_model
from ringfence.files import Columns, open_file
from ringfence_core.sample import segment_hashes
from ringfence_core.settings import Settings
from ringfence_schemas.batch import Batch


def run(settings: Settings, file: Path, version: str | None, **columns: Any) -> None:
    events = open_file(file, Columns.of(settings, columns))
    model = load_model(settings, version)
    size = model.embed(np.empty((0, model.layout.width), np.float32)).shape[1]
    names = [f"code_{position}" for position in range(size)]

    def table(batch: Batch) -> pa.Table:
        codes = dict(
            zip(names, model.embed(batch.features, segment_hashes(batch.segments)).T, strict=True)
        )
        return in_file_order(
            batch, {"id": as_text(batch.ids), "entity": as_text(batch.entities), **codes}
        )

    write_csv(["id", "entity", *names], map(table, events.batches(model.layout)))
