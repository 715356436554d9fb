"""How many records to take at once, going by what the last ones held."""

from ringfence_schemas.records import Records

GROWTH = 16
# A batch is committed as one. It should be large, so that waiting for the broker is little of it.
BATCH_EVENTS, BATCH_BYTES = 200_000, 2**26
# It is scored in parts, which should stay in the CPU's cache.
PART_EVENTS, PART_VALUES = 2**14, 2**21


class Pace:
    """It starts at one record: whatever ended the last session, the next one gets further."""

    def __init__(self, most_records: int) -> None:
        self.batch_records = self.part_records = 1
        self._most_records = most_records

    def follow(self, records: Records, events: int, width: int) -> None:
        def records_for(wanted: int, found: int) -> int:
            return max(len(records) * wanted // max(found, 1), 1)

        self.batch_records = min(
            self.batch_records * GROWTH,
            self._most_records,
            records_for(BATCH_EVENTS, events),
            records_for(BATCH_BYTES, sum(map(len, filter(None, records.values)))),
        )
        self.part_records = records_for(min(PART_EVENTS, PART_VALUES // width), events)
