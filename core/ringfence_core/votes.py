"""Chooses a model's features by the names that the traffic carries.

Each entity has one vote, so a busy or hostile sender cannot choose the features for everybody.
"""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import compress

import numpy as np

from ringfence_core.sample import Integers
from ringfence_schemas.batch import Mask
from ringfence_schemas.layout import Layout, ordered_like
from ringfence_schemas.limits import MAX_TEXT_LENGTH, MAX_WIDTH

# Producers may leave out a name whose value is missing, so a name is a feature even if only this
# share of the entities sends it.
MIN_NAME_SHARE = 0.05
# Where zeros are left out, a name that few send is a count that is mostly zero.
MIN_SPARSE_NAME_SHARE = 0.01
# A layout may be chosen even if it reads this share of the entities less than the best one does.
# Without this slack, one stray account could keep a new feature out for ever.
SLACK = 0.005

Ballot = tuple[str, ...] | int
"""The names that an event has values for or, for an array, its width."""


class Votes:
    """Its layouts have a column for each field. What kind of field each is comes later."""

    def __init__(self, entities: Integers, forms: Sequence[Ballot]) -> None:
        self.is_sparse = False
        """Whether zeros are left out. Then an event with any of a layout's names can be read."""
        events = Counter(entities.tolist())
        self._shares: dict[Ballot, float] = {}
        """The share of entities that send each form. An entity's vote is split over its events."""
        for entity, form in zip(entities.tolist(), forms, strict=True):
            self._shares[form] = self._shares.get(form, 0) + 1 / events[entity] / len(events)

    def name_shares(self) -> dict[str, float]:
        """For each name, its share among the entities that send names."""
        named = self._named()
        total, shares = sum(named.values()), dict[str, float]()
        for form, share in named.items():
            shares |= {name: shares.get(name, 0) + share / total for name in form}
        return shares

    def candidates(self) -> set[str]:
        """The names that enough entities send."""
        least = MIN_SPARSE_NAME_SHARE if self.is_sparse else MIN_NAME_SHARE
        enough = {name for name, share in self.name_shares().items() if share >= least}
        return enough & self.mainstream() if self.is_sparse else enough

    def mainstream(self) -> set[str]:
        """The names that come with the one that most entities send."""
        shares = self.name_shares()
        top = max(shares, key=shares.__getitem__, default=None)
        return {name for form in self._named() if top in form for name in form}

    def winner(
        self,
        usable: Collection[str],
        current: Layout | None,
        preferred: Layout | None = None,
        order: Callable[[list[str]], list[str]] = list,
    ) -> Layout | None:
        """Choose the first layout that reads nearly as many entities as the best one does.

        The order is `preferred`, the layouts of names from the fullest down, `current`, and the
        most common array width.
        """
        # Arrays hold only the numbers of a model that also has categories.
        array_width = current.numbers if current else None
        current = Layout.named(current.fields) if current and current.names else current
        widths = Counter({form: n for form, n in self._shares.items() if isinstance(form, int)})
        own = current.fields if current else ()
        named = (ordered_like(order(names), own) for names in self._name_sets(usable, own))
        choices = [preferred, *map(Layout.named, named), current]
        choices += [Layout(width) for width, _ in widths.most_common(1)]
        shares = {each: self._share_read(each, current, array_width) for each in choices if each}
        best = max(shares.values(), default=0)
        return next((each for each, share in shares.items() if share >= best - SLACK), None)

    def _named(self) -> dict[tuple[str, ...], float]:
        return {form: share for form, share in self._shares.items() if isinstance(form, tuple)}

    def _name_sets(self, usable: Collection[str], current: Sequence[str]) -> list[list[str]]:
        """From the names that a few entities send, down to those that most send."""
        named, shares = self._named(), self.name_shares()
        if sum(named.values()) < MIN_NAME_SHARE:
            return []
        few = {
            name for name in self.candidates().intersection(usable) if len(name) <= MAX_TEXT_LENGTH
        }
        most = {name for name in few if shares[name] >= 0.5}
        sets = []
        for adopted in (few, most | few.intersection(current), most):
            if 0 < len(adopted) <= MAX_WIDTH:
                forms = sorted(named, key=lambda f: (-len(adopted.intersection(f)), -named[f]))
                sets.append(list(dict.fromkeys(n for form in forms for n in form if n in adopted)))
        return sets

    def _share_read(self, layout: Layout, current: Layout | None, array_width: int | None) -> float:
        names = set(layout.fields)
        needed = 1 if self.is_sparse else layout.width / 2
        # Arrays follow the current model's names, so a model with other names would misread them.
        renamed = current and current.names and current.width == layout.width and current != layout
        return sum(
            share
            for form, share in self._shares.items()
            if (
                len(names.intersection(form)) >= needed
                if isinstance(form, tuple)
                else form == (array_width if layout == current else layout.width) and not renamed
            )
        )


def ballots_of_rows(names: Sequence[str], filled: Mask) -> list[Ballot]:
    """Describe each row of a table by the names of its filled cells."""
    if filled.all():
        return [shared(tuple(names))] * len(filled)
    packed = np.ascontiguousarray(np.packbits(filled, axis=1))
    patterns = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, kinds = np.unique(patterns, return_index=True, return_inverse=True)
    forms = [shared(tuple(compress(names, filled[row]))) for row in first]
    return [forms[kind] for kind in kinds.tolist()]


@lru_cache(maxsize=256)
def shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One copy of the names for all the events that carry them."""
    return tuple(map(sys.intern, names))
