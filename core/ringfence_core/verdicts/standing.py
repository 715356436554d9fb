"""Reads which entities are decided, without the examples that take most of the memory."""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.messages import Verdict
from ringfence_schemas.wire import CLOCK_SLACK_MS


def given_verdicts(
    settings: Settings, since: int = 0, *, has_broker: bool = True
) -> Iterator[Verdict]:
    """The stored verdicts and the topic's, from about this time on. One may come twice."""
    store, written = VerdictStore(settings.store), max(since - CLOCK_SLACK_MS, 0)
    published = Feedback.of(settings).one_by_one(written) if has_broker else ()
    return chain(store.one_by_one(store.names(written)), published)


def in_force(verdicts: Iterable[Verdict], settings: Settings) -> dict[str, Verdict]:
    """The verdict on each decided entity."""
    ledger = VerdictLedger()
    ledger.add(replace(each, examples=[]) for each in verdicts)
    ledger.drop(VerdictStore(settings.store).erased())
    return ledger.on_entities()
