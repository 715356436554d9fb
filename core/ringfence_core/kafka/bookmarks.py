"""Finds where to go on reading, when the log may have been replaced or cut since."""

import time
from bisect import bisect_left

from ringfence_core.kafka.interface import REQUEST_SECONDS, Bookmark, Consumer, KafkaError
from ringfence_core.kafka.reading import POLL_SECONDS
from ringfence_schemas.records import Records


def bookmarks_after(records: Records, topic_id: str) -> dict[int, Bookmark]:
    return {
        partition: Bookmark(offset, records.epochs.get(partition, -1), topic_id)
        for partition, offset in records.next_offsets().items()
    }


def is_same_topic(first_id: str, second_id: str) -> bool:
    """An id that is not known matches any."""
    return first_id == second_id or not (first_id and second_id)


def check_topic(topic: str, earlier_id: str, present_id: str) -> None:
    if not is_same_topic(earlier_id, present_id):
        raise KafkaError(f"the topic {topic} was deleted and made again")


def first_unread(probe: Consumer, partition: int, bookmark: Bookmark, held: range) -> int:
    """The bookmark's offset or, if the log was truncated before that, the offset of the cut.

    The clients notice a cut only while they stay connected. Neither checks a committed offset.
    """
    passed = range(held.start, min(bookmark.offset, held.stop))

    def is_new(offset: int) -> bool:
        # Leader epochs only rise along a log, so what was written after a cut has a higher one.
        return _first_epoch(probe, partition, range(offset, passed.stop)) > bookmark.epoch

    if bookmark.epoch < 0 or not passed:
        return bookmark.offset if held.start <= bookmark.offset <= held.stop else held.start
    # The last offsets may be transaction markers, which tell nothing, so look back further.
    for distance in (1, 2, 16):
        start = max(passed.stop - distance, passed.start)
        epoch = _first_epoch(probe, partition, range(start, passed.stop))
        if epoch > bookmark.epoch:
            return passed.start + bisect_left(range(passed.start, start), True, key=is_new)
        if epoch >= 0:
            break
    return passed.stop


def _first_epoch(probe: Consumer, partition: int, offsets: range) -> int:
    """The leader epoch of the first record among these offsets, or -1 if they hold none."""
    probe.assign({partition: offsets.start})
    deadline = time.monotonic() + REQUEST_SECONDS
    while probe.positions()[partition] < offsets.stop:
        if records := probe.poll(1, POLL_SECONDS):
            return records.epochs.get(partition, -1) if records.offsets[0] in offsets else -1
        if time.monotonic() > deadline:
            raise KafkaError(f"could not read {records.topic}: timed out")
    return -1
