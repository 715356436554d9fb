import signal
from collections.abc import Iterable, Iterator
from pathlib import Path

from ringfence.files.recording import write_recording
from ringfence_core.kafka import connect
from ringfence_core.kafka.reading import read_topic
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Records


def run(
    settings: Settings,
    file: Path,
    topic: str | None,
    since: int,
    until: int | None,
    count: int | None,
    follow: bool,
) -> None:
    if file.exists():
        raise RingfenceError(f"{file} exists, and a recording never replaces a file")
    topic = topic or settings.input_topic
    chunks = read_topic(connect(settings.connection), topic, since, until, follow=follow)
    try:
        written = write_recording(file, topic, _until_stopped(chunks, count))
    except OSError as error:
        raise RingfenceError(f"cannot write {file}: {error.strerror}") from None
    print(f"Recorded {written:,} records of {topic} in {file}")


def _until_stopped(chunks: Iterable[Records], count: int | None) -> Iterator[Records]:
    """Stop after `count` records, or between two chunks on Ctrl-C, so the file is complete."""
    signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: signals.append(number))
    for records in chunks:
        if count is not None and len(records) >= count:
            yield records.take(range(count))
            return
        yield records
        if signals:
            return
        count = count and count - len(records)
