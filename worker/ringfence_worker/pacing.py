"""How many records to take at once, going by how many events the last ones held."""

GROWTH = 16
# A batch is committed as one. It should be large, so that waiting for the broker is little of it.
BATCH_EVENTS, BATCH_VALUES = 200_000, 2**24
# It is scored in parts, which should stay in the CPU's cache.
PART_EVENTS, PART_VALUES = 2**14, 2**21


class Pace:
    """It starts at one record: whatever ended the last session, the next one gets further."""

    def __init__(self, most_records: int) -> None:
        self.batch_records = self.part_records = 1
        self._most_records = most_records

    def follow(self, records: int, events: int, width: int) -> None:
        def records_for(most_events: int, most_values: int) -> int:
            return max(records * min(most_events, most_values // width) // max(events, 1), 1)

        fitting = records_for(BATCH_EVENTS, BATCH_VALUES)
        self.batch_records = min(self.batch_records * GROWTH, fitting, self._most_records)
        self.part_records = records_for(PART_EVENTS, PART_VALUES)
