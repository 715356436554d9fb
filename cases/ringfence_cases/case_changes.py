"""Works out which cases have opened, closed or changed."""

from collections.abc import Mapping, Sequence

import msgspec

from ringfence_cases.queue import Queue
from ringfence_core.clock import now_ms
from ringfence_schemas.messages import CaseChange, CaseState, Farm, Verdict

# An open case closes only when it is outside this multiple of the case rate. A smaller one closes
# cases sooner, and makes those near the bar open and close again and again.
CLOSING_FACTOR = 3


def case_changes(
    present: Mapping[str, CaseChange],
    queue: Queue,
    farms: Sequence[Farm],
    verdicts: Mapping[str, Verdict],
    rate: float | None,
) -> list[CaseChange]:
    """A case changes with its state, its farm or its verdict. Its risk moves all the time.

    Without a `rate`, the bar is not looked at, so no case opens and no open one closes.
    """
    if rate:
        deserving = set(map(str, queue.over_bar(rate)))
        deserving |= present.keys() & map(str, queue.over_bar(CLOSING_FACTOR * rate))
    else:
        deserving = set(present)
    decided = {e: each for e, each in verdicts.items() if e in queue and not queue.is_waiting(e)}
    farm_of = {str(entity): farm.id for farm in farms for entity in farm.entities}
    now = now_ms()

    def fields(entity: str) -> dict[str, str | None]:
        verdict = decided.get(entity)
        state: CaseState = "open" if entity in deserving else "closed"
        return {
            "state": verdict.label if verdict else state,
            "author": verdict.author if verdict else None,
            "note": verdict.note if verdict else None,
            "farm": farm_of.get(entity),
        }

    wanted = {entity: fields(entity) for entity in sorted({*present, *deserving, *decided})}
    changed = [
        entity
        for entity, new in wanted.items()
        if entity not in present or any(getattr(present[entity], f) != new[f] for f in new)
    ]
    # An entity whose profile has expired keeps its last description.
    described = {
        **present,
        **{str(c.entity): c for c in queue.explain(e for e in changed if e in queue)},
    }
    return [
        msgspec.convert(
            msgspec.structs.asdict(described[entity]) | wanted[entity] | {"ts": now}, CaseChange
        )
        for entity in changed
    ]
