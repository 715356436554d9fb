import math
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from ringfence.cli.file_scoring import load_model
from ringfence.display import describe, describe_reason, print_table
from ringfence.files.json_lines import read_events
from ringfence_core.scoring import Decoded
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Alert
from ringfence_schemas.records import Record, Records

# Scores may differ by this fraction, because another processor or device rounds differently.
TOLERANCE = 1e-3


def run(settings: Settings, alert_id: str, file: Path | None) -> None:
    alerts = _exported(file) if file else Feedback.of(settings).alerts()
    alert = next((each for each in alerts if each.alert_id == alert_id), None)
    if alert is None:
        raise RingfenceError(f"{file or settings.anomalies_topic} has no alert {alert_id!r}")
    model = load_model(settings, alert.model)
    event = msgspec.msgpack.encode({"features": alert.features})
    records = Records.of("appeal", [Record(0, 0, 0, None, event, None)])
    excused = np.array([feature in alert.excused for feature in model.layout.features])
    scored = Decoded.of(records, model.layout, Decoder()).score(model, excused)
    for rejection in scored.batch.rejections:
        raise RingfenceError(f"the model cannot read the alert's features: {rejection.detail}")
    model.alert_rate = alert.alert_rate
    score, (reasons,) = scored.scores.score[0], model.explain(scored.batch.features, excused)

    print(f"{describe(alert).splitlines()[0]}\nModel {alert.model}, whose checksums match.\n")
    pairs = list(zip(alert.reasons, reasons, strict=False))
    rows = [
        ["score", f"{alert.score:.4f}", f"{score:.4f}"],
        ["p-value", f"{alert.p_value:.3g}", f"{10**-score:.3g}"],
        *(["reason", *map(describe_reason, pair)] for pair in pairs),
    ]
    print_table(["", "IN THE ALERT", "RECOMPUTED"], rows)
    shares = {reason.feature: reason.share for reason in reasons}
    same_reasons = all(abs(r.share - shares.get(r.feature, 0)) < 0.01 for r in alert.reasons)
    if not (same_reasons and math.isclose(score, alert.score, rel_tol=TOLERANCE)):
        raise RingfenceError("the alert is NOT reproduced: it differs from what its model gives")
    print(f"\nReproduced. It is flagged at the alert rate {alert.alert_rate:g}.")


def _exported(file: Path) -> Iterator[Alert]:
    for record in (record for chunk in read_events(file) for record in chunk):
        try:
            yield msgspec.json.decode(record.value or b"", type=Alert)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RingfenceError(
                f"{file.name}, line {record.offset} is no alert: {error}"
            ) from None
