"""Judges from a field's values whether it is a number, a category, an id or a clock."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Self

import numpy as np

from ringfence_core.sample import Integers, Vector
from ringfence_schemas.layout import Layout
from ringfence_schemas.times import COMPACT_DATE

# With fewer distinct values than this, their spacing says nothing.
MIN_DISTINCT = 20
# Epoch seconds from 2000 to 2040. A wider range would take more large amounts for times.
EPOCH_SECONDS = 946_684_800, 2_208_988_800
# Evenly spread whole numbers of this size are ids more often than amounts.
MIN_ID = 100_000
# float32 keeps seven digits. A value this many times its spread would keep under three of them.
MAX_SIZE_TO_SPREAD = 10_000
# A value enters a category's vocabulary if this share of the entities has it. A smaller share, and
# more values, tell more of them apart, and make every row wider.
MIN_VALUE_SHARE, MAX_VALUES = 0.01, 32
# So many entities must share a value. Text is a category if most of its values are that common.
MIN_SHARING = 3
MAX_VALUE_LENGTH, MAX_VALUE_WORDS = 64, 4

ENTITY_WORDS = {"account", "acct", "actor", "player", "user", "member", "customer", "uid", "wallet"}
ID_WORDS = ENTITY_WORDS | {"number", "no", "nr", "num", "key", "ref", "serial", "seq", "sequence"}
PREPOSITIONS = {"in", "per", "of", "by", "on", "for", "to", "from"}
TIME_WORDS = {"time", "ts", "epoch", "unix", "date", "at", "login", "seen", "start", "end", "when"}
MONTH = re.compile(r"20[0-3]\d(0[1-9]|1[0-2])")
# Kafka Connect counts a date in days since 1970. These are the years 2011 to 2052.
EPOCH_DAYS = 15_000, 30_000
TEXT_CLOCK = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\b\d\d?:\d\d\b")
ADDRESS = re.compile(r"\d+(\.\d+){3}|\S+@\S+\.\w+|(0x)?[0-9a-f:-]{16,}", re.I)


class Kind(Enum):
    """Each value but the first two is shown to the user, as the reason to pass a field over."""

    NUMBER = "a number"
    CATEGORY = "a category"
    ID = "an id"
    CLOCK = "a time"
    MAYBE_ID = "an id or an amount"
    MAYBE_CLOCK = "a time or an amount"
    TEXT = "free text, or too many different values"
    ONE_TEXT = "always the same text"
    NESTED = "a list or binary data"


@dataclass(frozen=True)
class Values:
    """One field's filled cells in a sample of events, in the order of the events."""

    numbers: Vector
    """Those that are numbers."""
    texts: Sequence[str] = ()
    """All of them as text, if `is_text` says that they are."""
    entities: Integers | None = None
    """Who sent each of `texts`."""
    is_nested: bool = False

    @classmethod
    def of_text(cls, numbers: Vector, cells: Sequence[str | None], entities: Integers) -> Self:
        """`cells` and `entities` have an entry for each event, filled or not."""
        is_filled = np.array([cell is not None for cell in cells])
        return cls(numbers, list(filter(None, cells)), entities[is_filled])


def is_text(numbers: Vector, words: int) -> bool:
    """`words` counts the cells that are neither numbers nor missing."""
    # A field with the values 1, 2, 3 and vip is a category, but one typing error makes none.
    is_mixed = (
        words >= max(MIN_SHARING, 0.05 * len(numbers)) and len(np.unique(numbers)) < MAX_VALUES
    )
    return words > len(numbers) or is_mixed


def is_dates(numbers: Vector) -> bool:
    """Whether the numbers spell dates or months, as 20270131 and 202701 do."""
    texts = (f"{each:.0f}" if each.is_integer() else "" for each in numbers[:200].tolist())
    return all(COMPACT_DATE.fullmatch(text) or MONTH.fullmatch(text) for text in texts)


def judge(name: str, values: Values) -> Kind:
    if values.is_nested:
        return Kind.NESTED
    return _judge_text(values) if values.texts else _judge_numbers(words(name), values.numbers)


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def rises(numbers: Vector) -> bool:
    """Whether the values mostly grow from event to event, as a stream's own clock does."""
    steps = np.diff(numbers)
    if (steps > 0).sum() >= 9 * max((steps < 0).sum(), 1):
        return True
    # Several producers or partitions disturb the order nearby, but not overall.
    ranks = np.searchsorted(np.sort(numbers), numbers)
    return bool(ranks.any() and np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] > 0.95)


def origin(numbers: Vector, current: float = 0) -> float:
    """What to subtract from a feature before rounding to float32. It changes only if it must."""
    finite = numbers[np.isfinite(numbers)]
    if len(finite) < MIN_DISTINCT:
        return current
    low, middle, high = np.quantile(finite, [0.05, 0.5, 0.95])
    spread = high - low or np.ptp(finite)
    if abs(middle - current) <= MAX_SIZE_TO_SPREAD * spread or not abs(middle) < 1e30:
        return current
    # A handful of neighbouring values, such as the sums of shares, differ only by rounding.
    is_real = len(np.unique(finite)) >= MIN_DISTINCT and spread > 1e-13 * abs(middle)
    return float(middle) if is_real else current


def with_origins(layout: Layout, columns: Iterable[Vector]) -> Layout:
    """Give a layout the origins that these columns need, starting from those that it has."""
    return layout.with_origins(list(map(origin, columns, layout.offsets.tolist())))


def vocabulary(values: Values, current: Sequence[str] = ()) -> tuple[str, ...]:
    """The common values and, while there is room, the current ones, which other days may have."""
    spellings = {text.casefold(): text for text, _ in Counter(values.texts).most_common()[::-1]}
    spellings |= {value.casefold(): value for value in current}
    senders = _senders(values)
    everybody = len(set(_entities(values)))
    least = max(MIN_VALUE_SHARE * senders.total(), min(MIN_SHARING, everybody))
    common = [
        spellings[text]
        for text, count in senders.most_common()
        if count >= least and len(text) <= MAX_VALUE_LENGTH
    ]
    return tuple(sorted(list(dict.fromkeys([*common, *current]))[:MAX_VALUES]))


def _senders(values: Values) -> Counter[str]:
    """For each value in any letter case, the entities that sent it."""
    pairs = dict.fromkeys(zip(map(str.casefold, values.texts), _entities(values), strict=True))
    return Counter(text for text, _ in pairs)


def _entities(values: Values) -> list[int]:
    return list(range(len(values.texts))) if values.entities is None else values.entities.tolist()


def _judge_text(values: Values) -> Kind:
    senders = _senders(values)
    examples = [text[: 2 * MAX_VALUE_LENGTH] for text in list(senders)[:200]]

    def mostly(test: Callable[[str], object]) -> bool:
        return bool(np.mean([bool(test(text)) for text in examples]) > 0.8)

    if mostly(TEXT_CLOCK.search):
        return Kind.CLOCK
    is_numbered = len(senders) > MAX_VALUES and mostly(re.compile(r"\S*\d\S*").fullmatch)
    if is_numbered or mostly(ADDRESS.fullmatch):
        return Kind.ID
    if len(senders) == 1:
        return Kind.ONE_TEXT
    least = min(MIN_SHARING, len(set(_entities(values))))
    shared = sum(count for count in senders.values() if count >= least)
    is_prose = len(senders) > MAX_VALUES / 4 and mostly(lambda t: t.count(" ") >= MAX_VALUE_WORDS)
    is_category = shared > 2 / 3 * senders.total() and vocabulary(values) and not is_prose
    return Kind.CATEGORY if is_category else Kind.TEXT


def is_named_like_id(named: list[str]) -> bool:
    """`account_number` is, and `gold_in_account` is not."""
    return bool(ID_WORDS.intersection(named[-1:]) and not PREPOSITIONS.intersection(named))


def _judge_numbers(named: list[str], numbers: Vector) -> Kind:
    # Zero often stands for "never" or "nobody".
    is_often_zero = 5 * (numbers == 0).sum() > len(numbers)
    numbers = numbers[np.isfinite(numbers) & (numbers != 0)]
    if not len(numbers):
        return Kind.NUMBER
    low, high = numbers.min(), numbers.max()
    is_whole = bool((numbers % 1 == 0).all())
    is_days = {"day", "date"}.intersection(named[-1:]) and EPOCH_DAYS[0] < low <= high < EPOCH_DAYS[
        1
    ]
    if is_dates(numbers) or (is_whole and is_days):
        return Kind.CLOCK
    distinct = len(np.unique(numbers))
    outer, inner = np.diff(np.quantile(numbers, [[0.01, 0.99], [0.25, 0.75]]))[:, 0]
    # The ratio is a half for evenly spread values, and under a third for a bell or a long tail.
    is_even = distinct >= MIN_DISTINCT and 0.4 < inner / (outer or np.inf) < 0.65
    if is_whole and distinct > 2 and is_named_like_id(named):
        is_account = bool(ENTITY_WORDS.intersection(named[-2:]))
        if low >= 1000 or (is_even and (is_account or high >= 1000)):
            return Kind.ID
        if is_account and distinct >= MIN_DISTINCT:
            return Kind.MAYBE_ID
    for unit in (1, 10**3, 10**6, 10**9):
        if unit * EPOCH_SECONDS[0] <= low <= high <= unit * EPOCH_SECONDS[1]:
            if TIME_WORDS.intersection(named) or rises(numbers) or (is_even and is_whole):
                return Kind.CLOCK
            is_narrow_bell = outer < 3600 * unit and not is_even
            return Kind.NUMBER if is_narrow_bell or distinct == 1 else Kind.MAYBE_CLOCK
    if distinct < MIN_DISTINCT:
        return Kind.NUMBER
    if not is_whole:
        return Kind.MAYBE_CLOCK if is_even and rises(numbers) else Kind.NUMBER
    # Amounts would repeat by chance this many times.
    expected_repeats = len(numbers) ** 2 / (2 * (high - low) + 1)
    if low >= 10**15 or (distinct == len(numbers) and expected_repeats > 10):
        return Kind.ID
    if is_even and rises(numbers):
        return Kind.ID if distinct == len(numbers) else Kind.MAYBE_ID
    # Ids that were given out in batches are not even, but they are no bell around a middle either.
    is_far_from_zero = low > high - low and not 0.2 < inner / (outer or np.inf) < 0.4
    is_id_like = (is_even or is_far_from_zero) and np.median(numbers) >= MIN_ID
    return Kind.MAYBE_ID if is_id_like and not is_often_zero else Kind.NUMBER


def leaves_zeros_out(fields: Sequence[Values], *, has_nulls: bool) -> bool:
    """Whether a producer omits zeros, as Protobuf's JSON and Go's `omitempty` do.

    It never sends a zero or a null, and some count or flag is absent about as often as a zero
    would be. All of `fields` must come with the field that is sent most.
    """
    columns = [each.numbers for each in fields if not each.texts]
    if has_nulls or any((each == 0).any() for each in columns):
        return False
    events = max(map(len, columns), default=0)

    def lacks_zeros(numbers: Vector) -> bool:
        ones, twos = (numbers == 1).sum(), (numbers == 2).sum()
        # The ones and the twos suggest how many zeros there would be.
        likely = ones * max(ones / max(twos, 1), 1)
        is_count = len(numbers) >= MIN_DISTINCT and (numbers == numbers.round()).all()
        return bool(is_count and 0.01 * events < events - len(numbers) < 10 * likely)

    return any(map(lacks_zeros, columns))
