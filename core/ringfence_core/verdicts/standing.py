"""Reads which entities are decided, without the examples that take most of the memory."""

from itertools import chain

from msgspec.structs import replace

from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.messages import Verdict
from ringfence_schemas.wire import CLOCK_SLACK_MS


def standing_verdicts(
    settings: Settings, since: int = 0, *, has_broker: bool = True
) -> dict[str, Verdict]:
    """The verdict in force on each entity, if it was given at this time or later."""
    store, ledger = VerdictStore(settings.store), VerdictLedger()
    written = max(since - CLOCK_SLACK_MS, 0)
    published = Feedback.of(settings).one_by_one(written) if has_broker else ()
    given = chain(store.one_by_one(store.names(written)), published)
    ledger.add(replace(each, examples=[]) for each in given)
    ledger.drop(store.erased())
    return {entity: each for entity, each in ledger.on_entities().items() if each.time >= since}
