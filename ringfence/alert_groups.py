"""Groups alerts by entity, and ranks the entities for review."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from ringfence_schemas.messages import Alert


@dataclass
class Case:
    """A summary of one entity's alerts."""

    worst: Alert
    flagged: int
    """The number of flagged events: the alerts, plus the repeats that the cooldown suppressed."""
    total_score: float
    first_ts: int
    last_ts: int


class Cases:
    """Keeps replayed alerts in separate cases, so that a replay never adds to a live case."""

    def __init__(self, *, keeps_features: bool = False) -> None:
        """A wide alert's features take a hundred times the memory of the rest."""
        self._keeps_features = keeps_features
        self._cases: dict[tuple[str, bool], Case] = {}

    def add(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            if not self._keeps_features:
                alert = replace(alert, features=[])
            empty = Case(alert, 0, 0, alert.ts, alert.ts)
            case = self._cases.setdefault((str(alert.entity), alert.replay), empty)
            case.flagged += 1 + alert.repeats
            case.total_score += alert.score * (1 + alert.repeats)
            case.first_ts, case.last_ts = min(case.first_ts, alert.ts), max(case.last_ts, alert.ts)
            if alert.score > case.worst.score:
                case.worst = alert

    def ranked(self) -> list[Case]:
        """Sort the cases by total score, highest first, so both frequency and severity count."""
        return sorted(self._cases.values(), key=lambda case: -case.total_score)
