from pathlib import Path
from typing import Any

import numpy as np

from ringfence.cli.file_scoring import load_model, log_rejections
from ringfence.display import print_table
from ringfence.evaluation import UNNAMED_WARNING, Numbers, Ranking
from ringfence.evaluation import baselines as classical_detectors
from ringfence.files import Columns, EventFile, open_file
from ringfence_core.detector.devices import choose_device, limit_threads
from ringfence_core.sample import Sample, segment_hashes
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore
from ringfence_core.store.seen import Seen
from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_trainer.fitting import Options
from ringfence_trainer.pipeline import fit

HEADER = ["DETECTOR", "AUROC", "AVERAGE PRECISION", "PRECISION", "RECALL", "FALSE ALERTS"]


def run(
    settings: Settings,
    file: Path,
    version: str | None,
    split: bool,
    baselines: bool,
    seed: int,
    **columns: Any,
) -> None:
    events, store, rate = (
        open_file(file, Columns.of(settings, columns, mark=True)),
        ModelStore(settings.store),
        settings.alert_rate,
    )
    training: Matrix | None
    if version or (store.current() and not split):
        model = load_model(settings, version)
        reference = store.reference(model.version)
        training = reference.features if reference else None
        print(f"The stored model {model.version}.")
        sample, labels = _read(events, model.layout, store.seen(model.version))
    else:
        limit_threads(settings.threads)
        layout = events.layout() or Layout(1)
        sample, labels = _read(events, layout, Seen())
        normal = np.random.default_rng(seed).permutation(np.flatnonzero(~labels))
        chosen = normal[: len(normal) // 2]
        others = np.delete(np.arange(len(labels)), chosen)
        training, segments = sample.features[chosen], sample.segments[chosen]
        sample, labels = sample[others], labels[others]
        options = Options(seed=seed, alert_rate=rate, device=choose_device(settings.device))
        model = fit(training, layout, options, segments=segments)
        print(f"A model trained on half of the file's normal rows ({len(training):,}).")
    rows = sample.features
    scores = model.score(rows, segments=sample.segments)
    table = [_row("Ringfence", labels, scores.score, scores.anomaly)]
    if baselines:
        if training is None:
            raise RingfenceError("this version kept no rows to train baselines on: add --split")
        # Like Ringfence, each baseline sets its threshold on rows that it was not trained on.
        held_out, rest = np.split(training, [len(training) // 4])
        for name, score in classical_detectors(rest, seed):
            theirs = score(rows)
            table.append(
                _row(name, labels, theirs, theirs > np.quantile(score(held_out), 1 - rate))
            )
    print(f"{len(rows):,} events, {labels.sum():,} of them anomalies. Alert rate {rate:g}.\n")
    print_table(HEADER, table)


def _read(events: EventFile, layout: Layout, seen: Seen) -> tuple[Sample, Mask]:
    """Return the rows and labels, without the anomalies that the model was trained with."""
    rows = [Sample.of_rows(np.empty((0, layout.width), np.float32))]
    labels, left_out = [np.empty(0, bool)], 0
    for batch, batch_labels in events.labelled(layout):
        log_rejections(batch)
        learned = batch_labels & seen.as_anomalies(batch)
        rows.append(
            Sample.of_rows(batch.features, segments=segment_hashes(batch.segments))[~learned]
        )
        labels.append(batch_labels[~learned])
        left_out += int(learned.sum())
    if left_out and not any(each.any() for each in labels):
        raise RingfenceError(
            f"the model was trained with all the anomalies in the file ({left_out:,}), or with"
            " their entities. Use a later file, or add --split"
        )
    if left_out:
        print(f"Anomalies left out, as it was trained with them or their entities: {left_out:,}.")
    if seen.unnamed:
        print(UNNAMED_WARNING)
    return Sample.join(rows), np.concatenate(labels)


def _row(name: str, labels: Mask, scores: Numbers, flagged: Mask) -> list[str]:
    ranking = Ranking.of(labels, scores)
    precision = f"{labels[flagged].mean():.3f}" if flagged.any() else "no alerts"
    at_rate = [precision, f"{flagged[labels].mean():.3f}", f"{flagged[~labels].mean():.2%}"]
    return [name, f"{ranking.auroc:.3f}", f"{ranking.average_precision:.3f}", *at_rate]
