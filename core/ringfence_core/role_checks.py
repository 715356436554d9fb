"""Checks a role that was guessed from a field's name against the field's values."""

import numpy as np

from ringfence_core.field_kinds import MIN_DISTINCT, Values, is_dates, rises
from ringfence_schemas.names import normalise_name
from ringfence_schemas.times import MIN_SECONDS

CHECKED_ROLES = "entity", "time", "date", "label"
NORMAL_WORDS = "normal", "benign", "human", "legit", "genuine", "good", "clean", "inlier", "no"


def suits_role(name: str, role: str, values: Values) -> bool:
    """`device` may hold `ios`, `time` a duration, and `class` the word `mage`."""
    name, numbers, texts = normalise_name(name), values.numbers, set(values.texts)
    if name in ("entity", "ts", "label") or not (len(numbers) or texts):
        return True
    if role == "label":
        is_label = any(text.casefold().startswith(NORMAL_WORDS) for text in texts)
        return name != "class" or not texts or is_label
    if role == "entity":
        is_few = len(texts or np.unique(numbers)) < min(
            MIN_DISTINCT, len(values.texts or numbers) / 10
        )
        is_flag = not texts and bool(np.isin(numbers, (0, 1)).all()) and not name.endswith("id")
        is_amount = not texts and bool((numbers != numbers.round()).any())
        return not (is_amount or (is_few and (is_flag or name == "device")))
    if texts:
        return 2 * sum(any(map(str.isdigit, text)) for text in texts) > len(texts)
    # Seconds since the start of a recording tell no date, but they are a clock all the same.
    return (
        role == "date"
        or bool(np.median(numbers) >= MIN_SECONDS)
        or is_dates(numbers)
        or rises(numbers)
    )
