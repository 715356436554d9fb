"""Converts a version from an earlier release's format to the current one, as it is loaded."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ringfence_core.sample import Sample
from ringfence_core.store.documents import Manifest
from ringfence_core.store.seen import Seen
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas.messages import Verdict


def migrate(manifest: Manifest, arrays: dict[str, Any]) -> None:
    if manifest.format == 1:
        # Format 1 has no `calibration_size`, but its curve starts at the p-value size / (size + 1).
        first_score = arrays["calibration.0"][1, 0].item()
        manifest.calibration_size = round(1 / math.expm1(first_score * math.log(10)))
        arrays["profile.clocks"] = np.zeros(manifest.blueprint.layout.width, bool)


def migrated_reference(manifest: Manifest, arrays: Mapping[str, Any]) -> Sample:
    if manifest.format == 1:
        # Format 1 kept only rows, all from the day before the version was made.
        rows = arrays["rows"]
        days = np.full(len(rows), int(1000 * manifest.created.timestamp()))
        return replace(Sample.of_rows(rows), days=days)
    return Sample(**arrays)


def presumably_seen(manifest: Manifest, verdicts: Iterable[Verdict]) -> Seen:
    """Format 1 has no record of a version's labels, so every older verdict counts as one."""
    created = 1000 * manifest.created.timestamp()
    ledger = VerdictLedger(verdict for verdict in verdicts if verdict.time <= created)
    # Any known anomalies beyond the verdicts' examples came from a file, or from Python.
    examples = len(ledger.examples("anomalous", manifest.blueprint.layout))
    known = manifest.training.rows.get("known_anomalies", math.inf)
    unnamed = bool(manifest.blueprint.classifier) and known > examples
    return replace(Seen.of(None, [], ledger.on_entities()), unnamed=np.array(unnamed))
