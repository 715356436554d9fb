"""Samples a stretch of a topic by reading short runs of it, so that its length costs nothing."""

from collections.abc import Iterator, Mapping

import numpy as np

# More stripes follow the hours and the partitions more closely. Each costs a request to the broker.
STRIPES = 200
# This share of a sample comes from the partitions' ends, where the gate looks for current traffic.
NEWEST_SHARE = 0.02

Stripe = tuple[int, range]
"""A partition, and some of its offsets."""


def rounds_of_stripes(window: Mapping[int, range], size: int) -> Iterator[list[Stripe]]:
    """Each round is an even sample of about `size` offsets, in order. No two rounds overlap.

    The partitions are laid end to end and cut into equal parts. A round takes one stripe of each
    part, at a random place. A window that is not much larger than `size` is one whole round.
    """
    total = sum(map(len, window.values()))
    if total <= 2 * size:
        yield [(partition, offsets) for partition, offsets in window.items() if offsets]
        return
    newest = 1 + int(NEWEST_SHARE * size / len(window))
    ends = [(partition, offsets[-newest:]) for partition, offsets in window.items() if offsets]
    older = {partition: offsets[:-newest] for partition, offsets in window.items()}
    length, parts = sum(map(len, older.values())), min(STRIPES, size)
    # Each part has a slot for each round. It starts at a random one, and takes them in turn.
    rounds = max(length // size, 1)
    starts = np.random.default_rng(length).integers(rounds, size=parts).tolist()
    for number in range(rounds):
        slots = [part * rounds + (start + number) % rounds for part, start in enumerate(starts)]
        spans = [
            range(*(n * length // (parts * rounds) for n in (slot, slot + 1))) for slot in slots
        ]
        stripes = [*_in_partitions(spans, older), *(ends if number == 0 else ())]
        yield sorted(stripes, key=lambda stripe: (stripe[0], stripe[1].start))


def _in_partitions(spans: list[range], window: Mapping[int, range]) -> Iterator[Stripe]:
    before = 0
    for partition, offsets in window.items():
        for span in spans:
            if own := offsets[max(span.start - before, 0) : max(span.stop - before, 0)]:
                yield partition, own
        before += len(offsets)
