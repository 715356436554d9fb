"""Chooses a model's features from what the traffic carries.

Each entity has one vote, so a busy or hostile sender cannot choose the features for everybody.
"""

import sys
from collections import Counter
from collections.abc import Sequence, Sized
from functools import lru_cache
from itertools import compress, zip_longest
from typing import Any, NamedTuple

import numpy as np

from ringfence_core.feature_order import names_in_array_order
from ringfence_core.reservoir import Reservoir
from ringfence_core.sample import entity_hashes, within_loose_cap
from ringfence_schemas.batch import Mask, as_float32
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.envelope import CheckedEnvelope, Envelope, named_numbers
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_TEXT_LENGTH, MAX_WIDTH
from ringfence_schemas.messages import Identifier
from ringfence_schemas.records import Records

# A larger sample measures rare names more exactly, and takes more memory.
SAMPLED_EVENTS = 5000
# Producers may leave out a name whose value is missing, so a name is a feature even if only this
# share of the entities sends it.
MIN_NAME_SHARE = 0.05
# A layout may be chosen even if it reads this share of the entities less than the best one does.
# Without this slack, one stray account could keep a new feature out for ever.
SLACK = 0.005
# Values are kept only for events up to this width, to bound the sample's memory.
MAX_EXAMPLE_WIDTH = 256

Form = tuple[str, ...] | int
"""The names that an event has values for or, for an array, its width."""


class SampledEvent(NamedTuple):
    form: Form
    features: Any = None


class LayoutSurvey:
    def __init__(self) -> None:
        self._reservoir = Reservoir(SAMPLED_EVENTS, 0, lambda columns: within_loose_cap(columns[0]))
        self.add([], [])

    def add(self, entities: Sequence[Identifier], sampled: Sequence[SampledEvent]) -> None:
        self._reservoir.add(entity_hashes(entities), np.fromiter(sampled, object, len(sampled)))

    def add_records(self, records: Records, decoder: Decoder) -> None:
        entities: list[Identifier] = []
        sampled: list[SampledEvent] = []
        for record in records:
            try:
                envelope = decoder.envelope(record.value)
                rows = next(iter(envelope.column_lengths()), 1)
                described = _describe(envelope, rows)
            except BadRecordError:
                continue
            if described:
                sampled += described
                entities += _entities(envelope, record.key, record[:2], rows)
        self.add(entities, sampled)

    def layout(self, current: Layout | None, preferred: Layout | None = None) -> Layout | None:
        """Choose the first layout that reads nearly as many entities as the best one does.

        The order is `preferred`, the layouts of names from the fullest down, `current`, and the
        most common array width.
        """
        votes = self._votes()
        widths = Counter({form: share for form, share in votes.items() if isinstance(form, int)})
        choices = [preferred, *self._named_layouts(votes, current), current]
        choices += [Layout(width) for width, _ in widths.most_common(1)]
        shares = {each: _share_read(each, votes, current) for each in choices if each}
        best = max(shares.values(), default=0)
        return next((each for each, share in shares.items() if share >= best - SLACK), None)

    def _votes(self) -> dict[Form, float]:
        """The share of entities that send each form. An entity's vote is split over its events."""
        entities, sampled = self._reservoir.columns()
        events = Counter(entities.tolist())
        votes: dict[Form, float] = {}
        for entity, (form, _) in zip(entities.tolist(), sampled, strict=True):
            votes[form] = votes.get(form, 0) + 1 / events[entity] / len(events)
        return votes

    def _named_layouts(self, votes: dict[Form, float], current: Layout | None) -> list[Layout]:
        """Layouts from the names that a few entities send, down to those that most send."""
        named = {form: share for form, share in votes.items() if isinstance(form, tuple)}
        if (total := sum(named.values())) < MIN_NAME_SHARE:
            return []
        shares: dict[str, float] = {}
        for form, share in named.items():
            shares |= {name: shares.get(name, 0) + share / total for name in form}
        layouts = []
        few, most = (
            {
                name
                for name, share in shares.items()
                if share >= least and len(name) <= MAX_TEXT_LENGTH
            }
            for least in (MIN_NAME_SHARE, 0.5)
        )
        for adopted in (few, most | few.intersection((current and current.names) or ()), most):
            if 0 < len(adopted) <= MAX_WIDTH:
                forms = sorted(named, key=lambda f: (-len(adopted.intersection(f)), -named[f]))
                names = list(dict.fromkeys(n for form in forms for n in form if n in adopted))
                layouts.append(Layout.named(self._in_array_order(names)).ordered_like(current))
        return layouts

    def _in_array_order(self, names: list[str]) -> list[str]:
        """Other producers may send these features as arrays, in another order than the names."""
        by_name: list[Any] = []
        arrays = []
        for form, features in self._reservoir.columns()[1]:
            if isinstance(features, dict):
                by_name.append([features.get(name) for name in names])
            elif features and form == len(names):
                arrays.append(features)
        return names_in_array_order(names, as_float32(by_name), as_float32(arrays))


def _share_read(layout: Layout, votes: dict[Form, float], current: Layout | None) -> float:
    names = set(layout.names or ())
    # Arrays follow the current model's names, so a model with other names would misread them.
    renamed = current and current.names and current.width == layout.width and current != layout
    return sum(
        share
        for form, share in votes.items()
        if (
            2 * len(names.intersection(form)) >= layout.width
            if isinstance(form, tuple)
            else form == layout.width and not renamed
        )
    )


def describe_rows(names: Sequence[str], filled: Mask) -> list[SampledEvent]:
    """Describe each row of a table by the names of its filled cells."""
    if filled.all():
        return [SampledEvent(_shared(tuple(names)))] * len(filled)
    packed = np.ascontiguousarray(np.packbits(filled, axis=1))
    patterns = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, kinds = np.unique(patterns, return_index=True, return_inverse=True)
    events = [SampledEvent(_shared(tuple(compress(names, filled[row])))) for row in first]
    return [events[kind] for kind in kinds.tolist()]


def _describe(envelope: Envelope, rows: int) -> list[SampledEvent]:
    """Describe each of a record's events. A malformed record has none."""
    features, names = envelope.features, envelope.names
    if not features or not rows:
        return []
    if isinstance(features, dict):
        if not isinstance(envelope, CheckedEnvelope):
            named_numbers(features, features)
        sent = tuple(
            name for name, value in features.items() if value is not None and value == value
        )
        return [SampledEvent(_shared(sent), _example(features))] * rows
    width = len(features) / 4 / rows if isinstance(features, bytes) else len(features)
    if names and isinstance(features, bytes) and len(features) % (4 * len(names)) == 0:
        matrix = np.frombuffer(features, "<f4").reshape(-1, len(names))
        return describe_rows(names, ~np.isnan(matrix[:rows])) if len(matrix) >= rows else []
    if names or not width == int(width) <= MAX_WIDTH:
        return []
    if isinstance(features, bytes):
        features = np.frombuffer(features, "<f4", int(width)).tolist()
    return [SampledEvent(int(width), _example(features))] * rows


def _example(features: Sized) -> Any:
    return features if len(features) <= MAX_EXAMPLE_WIDTH else None


def _entities(
    envelope: Envelope, key: bytes | None, position: tuple[Any, ...], rows: int
) -> list[Identifier]:
    """As in decoding, the entity defaults to the record's key, and then to the event itself."""
    if envelope.entities and len(envelope.entities) == rows and None not in envelope.entities:
        return envelope.entities
    sender = envelope.entity
    if sender is None and key:
        sender = key.decode(errors="backslashreplace")
    given = envelope.entities or []
    defaults = (f"{position}{row}" if sender is None else sender for row in range(rows))
    pairs = zip_longest(defaults, given[:rows])
    return [default if each is None else each for default, each in pairs]


@lru_cache(maxsize=256)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One copy of the names for all the events that carry them."""
    return tuple(map(sys.intern, names))
