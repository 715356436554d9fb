"""Finds which features some traffic carries. The trainer needs that before it can decode."""

from collections import Counter

from ringfence_schemas.decoding.decoder import Decoder
from ringfence_schemas.decoding.envelope import (
    CheckedEnvelope,
    Envelope,
    named_numbers,
)
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_TEXT_LENGTH, MAX_WIDTH
from ringfence_schemas.records import Records

# Producers may leave out a name whose value is missing, so a rare name still counts. One that is
# rarer than this is a stray.
RAREST_FEATURE = 0.05


class LayoutSurvey:
    """Counts the widths and names in records, so that a few bad ones cannot choose the layout."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._widths: Counter[int] = Counter()
        self._names: Counter[str] = Counter()
        self._named_events = 0

    def add(self, records: Records) -> None:
        for value in records.values:
            try:
                self._count(self._decoder.envelope(value))
            except BadRecordError:
                continue

    def layout(self, current: Layout | None = None) -> Layout | None:
        """The layout that reads most of the traffic. Features of `current` keep their order."""
        width, unnamed_events = next(iter(self._widths.most_common(1)), (0, 0))
        names = [
            name
            for name, events in self._names.items()
            if events >= RAREST_FEATURE * self._named_events and len(name) <= MAX_TEXT_LENGTH
        ]
        # While producers send arrays, changing the features would move their positions.
        if (
            current
            and current.names
            and self._widths[current.width] > RAREST_FEATURE * self._named_events
        ):
            return current
        if names and self._named_events > unnamed_events:
            return Layout.named(names).ordered_like(current)
        if names and len(names) == width:
            return Layout.named(names)
        return Layout(width) if width else current

    def _count(self, envelope: Envelope) -> None:
        features = envelope.features
        rows = next(iter(envelope.column_lengths()), 1)
        if not features or not rows:
            return
        if isinstance(features, dict) and not isinstance(envelope, CheckedEnvelope):
            named_numbers(features, features)
        if names := list(features) if isinstance(features, dict) else envelope.names:
            self._named_events += rows
            self._names.update(dict.fromkeys(names, rows))
            if len(self._names) > 4 * MAX_WIDTH:
                common = dict(self._names.most_common(MAX_WIDTH))
                self._names = Counter({n: count for n, count in self._names.items() if n in common})
            return
        width = len(features) / 4 / rows if isinstance(features, bytes) else len(features)
        if width == int(width) <= MAX_WIDTH:
            self._widths[int(width)] += rows
