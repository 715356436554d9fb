"""Chooses how many records to take at once, from what the last batch held."""

from ringfence_schemas.records import Records

# The factor by which a batch may grow. More reaches full size sooner, but overshoots further.
GROWTH = 16
# Each batch is committed once. Larger batches wait for the broker less often, but take more memory.
BATCH_EVENTS, BATCH_BYTES = 200_000, 2**26
# A batch is scored in parts. Larger parts need fewer calls, but overflow the CPU's cache.
PART_EVENTS, PART_VALUES = 2**14, 2**21


class BatchSizer:
    """Batches start at one record and grow, so a batch that was too large cannot fail twice."""

    def __init__(self, max_records: int) -> None:
        self.batch_records = self.part_records = 1
        self._max_records = max_records

    def update(self, records: Records, events: int, width: int) -> None:
        def records_for(wanted: int, found: int) -> int:
            return max(len(records) * wanted // max(found, 1), 1)

        self.batch_records = min(
            self.batch_records * GROWTH,
            self._max_records,
            records_for(BATCH_EVENTS, events),
            records_for(BATCH_BYTES, records.value_bytes()),
        )
        self.part_records = records_for(min(PART_EVENTS, PART_VALUES // width), events)
