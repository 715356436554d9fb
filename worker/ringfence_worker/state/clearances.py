"""Mutes the alerts of entities that an analyst has cleared, while they behave as they did then."""

import msgspec

from ringfence_core.resemblance import resembles
from ringfence_core.scoring import Scored
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feed import VerdictFeed
from ringfence_core.verdicts.ledger import VerdictLedger, example_rows
from ringfence_schemas.messages import Verdict


class Clearances:
    """Every worker follows all verdicts, so this state does not move with partitions."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.feed = VerdictFeed(settings, settings.cleared_since)
        self._ledger = VerdictLedger()
        self._cleared: dict[str, Verdict] = {}

    def refresh(self) -> None:
        if verdicts := self.feed.poll():
            # Only the examples of cleared entities are needed, and a ban list's take much memory.
            self._ledger.add(
                each if each.label == "normal" else msgspec.structs.replace(each, examples=[])
                for each in verdicts
            )
            standing = self._ledger.on_entities().items()
            self._cleared = {entity: each for entity, each in standing if each.label == "normal"}

    def unmuted(self, scored: Scored, events: list[int]) -> list[int]:
        return [e for e in events if not self._covers(scored, e)] if self._cleared else events

    def _covers(self, scored: Scored, event: int) -> bool:
        verdict = self._cleared.get(str(scored.batch.entities[event]))
        if not verdict or verdict.has_expired(self._settings.cleared_since):
            return False
        examples = example_rows(verdict.examples, scored.model.layout)
        return resembles(scored.model, scored.batch.features[event], examples)
