"""Adds up the workers' reports on a shadow model, and sets them beside the verdicts given since."""

from contextlib import suppress

import msgspec
from msgspec import Struct, field

from ringfence_core.kafka import connect
from ringfence_core.kafka.reading import read_topic
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.standing import given_verdicts, in_force
from ringfence_core.verdicts.store import VerdictStore

# A comparison names so many of the entities that only one model flags.
NAMED_ENTITIES = 50


class Flagged(Struct):
    """What one model made of the events that both were given."""

    events: int = 0
    alerts: int = 0
    entities: set[str] = set()


class ShadowReport(Struct):
    """A message on the shadow topic."""

    live_version: str
    shadow_version: str
    live: Flagged = field(default_factory=Flagged)
    shadow: Flagged = field(default_factory=Flagged)
    is_complete: bool = True
    """Whether it names every flagged entity."""
    skipped: int = 0
    """The live model's events that the shadow had no time for."""
    format: int = 1


class Side(Struct):
    versions: list[str]
    events: int
    alert_rate: float | None
    entities: int
    only_here: int
    examples: list[str]
    """Some of the entities that only this model flags."""
    banned: int
    cleared: int
    """Of the entities with a verdict since the trial began, how many this model flags."""


class ShadowComparison(Struct):
    since: int
    live: Side
    shadow: Side
    banned: int
    cleared: int
    skipped: int
    is_complete: bool

    @property
    def caveats(self) -> list[str]:
        """What a reader must know to trust the figures."""
        unread = self.live.events - self.shadow.events
        found = []
        if not self.live.events:
            found.append("No worker has reported on it yet. If that lasts, see the workers' logs.")
        if unread > 0:
            found.append(f"The shadow could not read {unread:,} of the events. Check its features.")
        if self.skipped:
            found.append(f"It had no time for {self.skipped:,} events, which count for neither.")
        if not self.is_complete:
            found.append("So many entities were flagged that not all were counted.")
        return found


def compare_shadow(settings: Settings) -> ShadowComparison | None:
    """None if no version is in the shadow."""
    if not (trial := ModelStore(settings.store).trial()):
        return None
    since = int(1000 * trial.since.timestamp())
    total, live_versions = ShadowReport("", trial.version), set[str]()
    client, topic = connect(settings.connection), settings.shadow_topic
    for records in read_topic(client, topic, since) if topic in client.topics() else ():
        for value in records.values:
            with suppress(msgspec.DecodeError):
                report = msgspec.msgpack.decode(value or b"", type=ShadowReport)
                if report.shadow_version == trial.version:
                    live_versions.add(report.live_version)
                    _add(total, report)

    erased = VerdictStore(settings.store).erased()
    standing = in_force(given_verdicts(settings, since), settings)
    labels = {entity: each.label for entity, each in standing.items() if each.time >= since}
    banned = {entity for entity, label in labels.items() if label == "anomalous"}
    cleared = labels.keys() - banned

    def side(versions: list[str], own: Flagged, other: Flagged) -> Side:
        only = sorted(e for e in own.entities - other.entities if not erased.covers(e, since))
        rate = own.alerts / own.events if own.events else None
        judged = len(own.entities & banned), len(own.entities & cleared)
        return Side(
            versions, own.events, rate, len(own.entities), len(only), only[:NAMED_ENTITIES], *judged
        )

    live = side(sorted(live_versions), total.live, total.shadow)
    shadow = side([trial.version], total.shadow, total.live)
    return ShadowComparison(
        since, live, shadow, len(banned), len(cleared), total.skipped, total.is_complete
    )


def _add(total: ShadowReport, report: ShadowReport) -> None:
    total.skipped += report.skipped
    total.is_complete &= report.is_complete
    for whole, part in ((total.live, report.live), (total.shadow, report.shadow)):
        whole.events += part.events
        whole.alerts += part.alerts
        whole.entities |= part.entities
