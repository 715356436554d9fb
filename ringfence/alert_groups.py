"""Alerts grouped by entity: who should be looked at first?"""

from collections.abc import Iterable
from dataclasses import dataclass

from ringfence_schemas.messages import Alert


@dataclass
class Case:
    worst: Alert
    flagged: int
    """Its alerts, and the repeats that were folded into them."""
    total_score: float
    first_ts: int
    last_ts: int


class Cases:
    """Replayed alerts make cases of their own, so that a test never adds to a real one."""

    def __init__(self) -> None:
        self._cases: dict[tuple[str, bool], Case] = {}

    def add(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            empty = Case(alert, 0, 0, alert.ts, alert.ts)
            case = self._cases.setdefault((str(alert.entity), alert.replay), empty)
            case.flagged += 1 + alert.repeats
            case.total_score += alert.score * (1 + alert.repeats)
            case.first_ts, case.last_ts = min(case.first_ts, alert.ts), max(case.last_ts, alert.ts)
            if alert.score > case.worst.score:
                case.worst = alert

    def ranked(self) -> list[Case]:
        """By the sum of their scores, so that both persistence and severity count."""
        return sorted(self._cases.values(), key=lambda case: -case.total_score)
