"""Samples a stream's records, and works out the layout that a model should read."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import structlog
from msgspec.structs import replace

from ringfence_core.feature_order import names_in_array_order
from ringfence_core.field_choice import FieldChoice
from ringfence_core.field_kinds import Values, is_text, leaves_zeros_out, with_origins
from ringfence_core.reservoir import Column, Reservoir
from ringfence_core.sample import Integers, Vector, entity_hashes, within_loose_cap
from ringfence_core.sightings import Sighting, Sightings
from ringfence_core.votes import Votes
from ringfence_schemas.batch import Mask, as_float32
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Record, Records
from ringfence_schemas.values import MISSING_WORDS, as_text

log = structlog.get_logger()

# Only so many records, or bytes, are decoded. More find the honest entities behind a busier sender
# that has no key, and take more time.
SAMPLED_RECORDS, SAMPLED_BYTES = 12_000, 2**24
# A larger sample measures rare names and values more exactly, and takes more memory.
SAMPLED_EVENTS = 5000
# A log entry names at most this many fields.
MAX_LOGGED_FIELDS = 100


class LayoutSurvey:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._reservoir = Reservoir(SAMPLED_RECORDS, 0, _may_stay)
        self._count = 0
        self.add(Records(""))

    def add(self, records: Records) -> None:
        count, first = len(records), self._count
        self._count += count
        positions = np.arange(first, self._count)
        # A record with no key counts as a sender of its own.
        senders = [zlib.crc32(key) if key else ~n for n, key in enumerate(records.keys, first)]
        sizes = np.array([len(value or b"") for value in records.values], np.int64)
        columns = records.timestamps, records.keys, records.values
        self._reservoir.add(
            np.array(senders, np.int64),
            sizes,
            positions,
            *(np.fromiter(c, object, count) for c in columns),
        )

    def layout(self, current: Layout | None) -> Layout | None:
        roles = self._decoder.roles.for_training(current.roles) if current else self._decoder.roles
        seen = Sightings(self._decoder, roles, current)
        entities, events = self._events(seen)
        fields = _Fields(entities, events)
        votes = Votes(entities, [event.form for event in events])
        if roles.absent_is_zero is None and leaves_zeros_out(
            list(map(fields.values, votes.mainstream())), has_nulls=seen.has_nulls
        ):
            log.info("the events leave zeros out, so an absent feature is read as zero")
            roles = replace(roles, absent_is_zero=True)
        votes.is_sparse = bool(roles.absent_is_zero)
        names, candidates = votes.name_shares(), votes.candidates()
        samples = {name: fields.values(name) for name in names if name in candidates}
        choice = FieldChoice(samples, seen.guessed, roles, seen.roles(), current)
        usable = samples.keys() - choice.passed_over.keys()
        winner = votes.winner(usable, current, order=fields.in_array_order)
        if not winner:
            return None
        _check_named_fields(seen.unseen(self._decoder.roles), is_first=not current)
        rare = dict.fromkeys(names.keys() - set(winner.fields), "too few entities send it")
        if left_out := rare | seen.not_features | choice.passed_over:
            shown = dict(list(left_out.items())[:MAX_LOGGED_FIELDS])
            log.info("fields that are not features", fields=shown)
        if winner.names and not (samples.keys() & winner.fields) and current:
            return replace(current, roles=choice.roles.to_remember())
        if winner.names:
            return choice.layout(winner.fields)
        arrays = (
            current if current and current.width == winner.width and not current.names else winner
        )
        return replace(
            with_origins(arrays, fields.arrays(winner.width).T), roles=choice.roles.to_remember()
        )

    def _events(self, seen: Sightings) -> tuple[Integers, list[Sighting]]:
        """A sample of the events in order of arrival, with a cap on each entity."""
        _, _, positions, times, keys, values = self._reservoir.columns()
        sampled = Reservoir(SAMPLED_EVENTS, 0, lambda columns: within_loose_cap(columns[0]))
        sampled.add(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, object))
        order = np.lexsort([positions, times.astype(np.int64)])
        records = (Record(0, int(positions[n]), times[n], keys[n], values[n], None) for n in order)
        count = 0
        for entities, events in seen.in_groups(records):
            places = np.arange(count, count := count + len(events))
            sampled.add(entity_hashes(entities), places, np.fromiter(events, object, len(events)))
        hashes, places, kept = sampled.columns()
        order = np.argsort(places)
        return hashes[order], kept[order].tolist()


class _Fields:
    """The sampled events' values, by field."""

    def __init__(self, entities: Integers, events: Sequence[Sighting]) -> None:
        self._entities, self._events = entities, events
        self._columns: dict[str, list[tuple[Integers, Vector]]] = defaultdict(list)
        by_names = defaultdict(list)
        for number, event in enumerate(events):
            if event.names:
                by_names[event.names].append(number)
        for names, numbers in by_names.items():
            matrix = np.array([events[number].numbers for number in numbers], float)
            for name, column in zip(names, matrix.T, strict=True):
                self._columns[name].append((np.array(numbers), column))

    def values(self, name: str) -> Values:
        numbers, column = self._numbers(name), self._column(name).tolist()
        pairs = zip(self._events, column, strict=True)
        others = [e.others[name] for e, number in pairs if name in e.others and number != number]
        if not is_text(numbers, sum(str(o).strip().lower() not in MISSING_WORDS for o in others)):
            return Values(numbers)
        if 2 * sum(as_text(each) is None for each in others) > len(others):
            return Values(numbers, is_nested=True)
        texts = [as_text(e.others.get(name, n)) for e, n in zip(self._events, column, strict=True)]
        return Values.of_text(numbers, texts, self._entities)

    def arrays(self, width: int) -> Vector:
        rows = [event.numbers for event in self._events if event.form == width]
        return np.array(rows, float).reshape(-1, width)

    def in_array_order(self, names: list[str]) -> list[str]:
        """Other producers may send these features as arrays, in another order than the names."""
        if not len(arrays := self.arrays(len(names))):
            return names
        by_name = np.column_stack(list(map(self._column, names)))
        by_name = by_name[~np.isnan(by_name).all(axis=1)]
        return names_in_array_order(names, as_float32(by_name), as_float32(arrays))

    def _column(self, name: str) -> Vector:
        column = np.full(len(self._events), np.nan)
        for places, numbers in self._columns[name]:
            column[places] = numbers
        return column

    def _numbers(self, name: str) -> Vector:
        column = self._column(name)
        return column[~np.isnan(column)]


def _may_stay(columns: Sequence[Column]) -> Mask:
    senders, sizes = columns[:2]
    capped = within_loose_cap(senders)
    return np.asarray(capped & (np.cumsum(sizes * capped) - sizes < SAMPLED_BYTES))


def _check_named_fields(unseen: list[str], *, is_first: bool) -> None:
    """A misspelt name must not pass in silence, and must not stop the nightly refits either."""
    message = f"no event has a usable field named {', '.join(map(repr, unseen))}"
    if unseen and is_first:
        raise RingfenceError(message)
    if unseen:
        log.warning(message)
