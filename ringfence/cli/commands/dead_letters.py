"""Lists dead letters, or sends them to the input topic again."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from ringfence_core.clock import now_ms
from ringfence_core.kafka import Client, connect
from ringfence_core.kafka.reading import read_topic
from ringfence_core.settings import Settings
from ringfence_schemas.dead_letters import LetterHeaders
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import REPLAY_HEADER, Headers, Outgoing, Record, Records
from ringfence_schemas.text import printable

# Confirming less often resends faster, but holds more records in memory.
CONFIRM_EVERY = 100


class Letter(NamedTuple):
    record: Record
    headers: LetterHeaders


def run(settings: Settings, action: str, cause: str | None, since: int, until: int | None) -> None:
    client = connect(settings.connection)
    until = until or now_ms()
    letters = _letters(read_topic(client, settings.dead_letter_topic, since, until), cause)
    if action == "list":
        for letter in letters:
            print(_describe(letter))
    else:
        sent, skipped = _resend(client, settings.input_topic, letters)
        print(f"Sent {sent:,} to {settings.input_topic} again, and skipped {skipped:,}.")
        same_cause = f"--cause {cause} " if cause else ""
        print(f"To leave these out next time: {same_cause}--since {_moment(until)}")


def _letters(chunks: Iterable[Records], cause: str | None) -> Iterator[Letter]:
    """Yield each letter once, though a crash may have published it twice."""
    seen = set()
    for records in chunks:
        for record in records:
            headers = LetterHeaders.decode(record.headers)
            # The value is part of the identity, since a recreated topic uses its offsets again.
            identity = headers.source, headers.cause, headers.rows, hash(record.value)
            if identity not in seen and cause in (None, headers.cause):
                seen.add(identity)
                yield Letter(record, headers)


def _describe(letter: Letter) -> str:
    headers = letter.headers
    columns = [
        _moment(letter.record.timestamp),
        headers.source,
        headers.cause or "?",
        headers.detail,
        headers.row_count and f"(refused rows: {headers.row_count})",
        headers.truncated and "(truncated)",
    ]
    return "  ".join(printable(column) for column in columns if column)


def _resend(client: Client, topic: str, letters: Iterable[Letter]) -> tuple[int, int]:
    sent = skipped = 0
    with closing(client.producer()) as producer:
        for letter in letters:
            try:
                value = _unscored_part(letter, topic)
            except RingfenceError as reason:
                print(f"Skipped {printable(letter.headers.source)}: {reason}")
                skipped += 1
                continue
            headers: Headers = [(REPLAY_HEADER, b"true")] if letter.headers.replay else []
            producer.send(Outgoing(topic, [letter.record.key], [value], [headers]))
            sent += 1
            if sent % CONFIRM_EVERY == 0:
                producer.confirm()
        producer.confirm()
    return sent, skipped


def _unscored_part(letter: Letter, topic: str) -> bytes | None:
    headers, value = letter.headers, letter.record.value
    if headers.topic != topic:
        raise RingfenceError(f"it did not come from {topic}")
    if headers.truncated:
        raise RingfenceError("the letter holds only the start of the record")
    if headers.rows is None:
        return value
    try:
        rows = [int(row) for row in headers.rows.split(",")]
        if len(rows) < int(headers.row_count or ""):
            raise RingfenceError("the letter lists only some of the block's refused rows")
        return _block_of(rows, value or b"", headers.source)
    except (msgspec.DecodeError, ValueError, LookupError, TypeError):
        raise RingfenceError("the letter's rows are not those of its block") from None


def _block_of(rows: list[int], value: bytes, source: str) -> bytes:
    """Cut a block down to its rejected rows, since the others were scored. Rows keep their ids."""
    block = msgspec.msgpack.decode(value, type=dict)
    features = block["features"]
    columns = {n: each for n, each in block.items() if isinstance(each, list) and n != "names"}
    if block.get("names"):
        size = 4 * len(block["names"])
    elif own := [columns[name] for name in ("ids", "entities", "ts") if name in columns]:
        size = len(features) // len(own[0])
    else:
        raise RingfenceError("the block has no names or columns to tell its rows apart")
    block |= {
        name: [column[row] for row in rows]
        for name, column in columns.items()
        if len(column) * size == len(features)
    }
    block["features"] = b"".join(features[row * size : (row + 1) * size] for row in rows)
    ids = zip(block.get("ids") or [None] * len(rows), rows, strict=True)
    block["ids"] = [f"{source}:{row}" if given is None else given for given, row in ids]
    return msgspec.msgpack.encode(block)


def _moment(milliseconds: int) -> str:
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds")
