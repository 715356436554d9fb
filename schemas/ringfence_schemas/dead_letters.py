"""Refusals -> dead letters: the original bytes, with the cause and the position in headers."""

from collections import defaultdict
from collections.abc import Iterable

from ringfence_schemas.batch import Rejection
from ringfence_schemas.limits import MAX_OUTPUT_BYTES
from ringfence_schemas.records import REPLAY_HEADER, Headers, Outgoing, Records

PREFIX = "ringfence-"
# A dead letter must fit on the topic whatever it reports, or its record would stop the worker.
MAX_DETAIL_LENGTH = 500
MAX_LISTED_ROWS = 1_000
MAX_KEY_BYTES = 4_096
MAX_VALUE_BYTES = MAX_OUTPUT_BYTES - 16_384


def dead_letters(topic: str, records: Records, rejections: Iterable[Rejection]) -> Outgoing:
    """One dead letter for each record and cause. A block's letter lists its refused rows."""
    grouped: dict[tuple[int, str], list[Rejection]] = defaultdict(list)
    for rejection in rejections:
        grouped[rejection.record, rejection.cause].append(rejection)
    replayed = records.replayed() if grouped else []
    keys, values, headers = [], [], []
    for (index, _), group in sorted(grouped.items()):
        key, value = records.keys[index], records.values[index]
        keys.append(key and key[:MAX_KEY_BYTES])
        values.append(value and value[:MAX_VALUE_BYTES])
        headers.append(_headers(records, index, group))
        if (keys[-1], values[-1]) != (key, value):
            headers[-1].append((f"{PREFIX}truncated", b"true"))
        if replayed[index]:
            headers[-1].append((REPLAY_HEADER, b"true"))
    return Outgoing(topic, keys, values, headers)


def _headers(records: Records, index: int, rejections: list[Rejection]) -> Headers:
    first = rejections[0]
    facts = {
        "cause": first.cause,
        "detail": first.detail[:MAX_DETAIL_LENGTH],
        "topic": records.topic,
        "partition": records.partitions[index],
        "offset": records.offsets[index],
    }
    if first.row is not None:
        facts["row-count"] = len(rejections)
        facts["rows"] = ",".join(str(rejection.row) for rejection in rejections[:MAX_LISTED_ROWS])
    return [(PREFIX + name, str(fact).encode()) for name, fact in facts.items()]
