"""Scores an alert again with the model that raised it."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np

from ringfence_core.detector.model import Model
from ringfence_core.detector.reasons import MAX_REASONS
from ringfence_core.sample import segment_hashes
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Alert, Reason
from ringfence_schemas.records import Record, Records

# Scores may differ by this fraction, because another processor or device rounds differently.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Appeal:
    alert: Alert
    score: float
    reasons: list[Reason]
    """The score and the reasons that the model gives now."""
    reproduced: bool


def reproduce(alert: Alert, model: Model) -> Appeal:
    event = msgspec.msgpack.encode({"features": alert.features})
    records, layout = Records.of("appeal", [Record(0, 0, 0, None, event, None)]), model.layout
    batch = Decoder().decode(records, layout)
    for rejection in batch.rejections:
        raise RingfenceError(f"the model cannot read the alert's features: {rejection.detail}")
    by_field = [feature in alert.excused for feature in layout.reported]
    excused = np.repeat(by_field, np.diff([*layout.field_columns, layout.width]))
    model.alert_rate, segments = alert.alert_rate, segment_hashes([alert.segment])
    score = model.score(batch.features, excused, segments).score.item()
    # All the shares are needed, since features with equal ones may be listed in either order.
    (reasons,) = model.explain(batch.features, excused, segments, batch.texts, layout.width)
    shares = {reason.feature: reason.share for reason in reasons}
    same_reasons = all(abs(r.share - shares.get(r.feature, 0)) < 0.01 for r in alert.reasons)
    same_score = math.isclose(score, alert.score, rel_tol=TOLERANCE)
    return Appeal(alert, score, reasons[:MAX_REASONS], same_reasons and same_score)
