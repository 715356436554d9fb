from collections.abc import Iterator
from pathlib import Path

import msgspec

from ringfence.display import describe, describe_reason, print_table
from ringfence.files.json_lines import read_events
from ringfence.files.text_file import open_text
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Alert


def run(settings: Settings, alert_id: str, file: Path | None) -> None:
    alerts = _exported(file) if file else Feedback.of(settings).alerts()
    alert = next((each for each in alerts if each.alert_id == alert_id), None)
    if alert is None:
        raise RingfenceError(f"{file or settings.anomalies_topic} has no alert {alert_id!r}")
    print(describe(alert).splitlines()[0], flush=True)
    _recompute(settings, alert)


def _recompute(settings: Settings, alert: Alert) -> None:
    # Only this step needs torch, which is slow to import.
    from ringfence.cli.file_scoring import load_model
    from ringfence_core.appeal import reproduce

    appeal = reproduce(alert, load_model(settings, alert.model))
    score, reasons = appeal.score, appeal.reasons

    print(f"Model {alert.model}, whose checksums match.\n")
    pairs = list(zip(alert.reasons, reasons, strict=False))
    rows = [
        ["score", f"{alert.score:.4f}", f"{score:.4f}"],
        ["p-value", f"{alert.p_value:.3g}", f"{10**-score:.3g}"],
        *(["reason", *map(describe_reason, pair)] for pair in pairs),
    ]
    print_table(["", "IN THE ALERT", "RECOMPUTED"], rows)
    if not appeal.reproduced:
        raise RingfenceError("the alert is NOT reproduced: it differs from what its model gives")
    print(f"\nReproduced. It is flagged at the alert rate {alert.alert_rate:g}.")


def _exported(file: Path) -> Iterator[Alert]:
    for record in (record for chunk in read_events(open_text(file)) for record in chunk):
        try:
            yield msgspec.json.decode(record.value or b"", type=Alert)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RingfenceError(
                f"{file.name}, line {record.offset} is no alert: {error}"
            ) from None
