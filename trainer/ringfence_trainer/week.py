"""Keeps a sample of the past week, because the topic may hold only the last day.

Each model is stored with a sample of its days, and the next refit adds its own window to those.
"""

from dataclasses import replace

import numpy as np

from ringfence_core.clock import DAY_MS
from ringfence_core.detector.profile import Profile
from ringfence_core.sample import Integers, Sample, occurrence_numbers
from ringfence_schemas.layout import Layout
from ringfence_schemas.rows import rearranged

# Eight days are kept, so that they include tomorrow's weekday whatever the hour of the refit.
REMEMBERED_DAYS = 8
MAX_AGE_MS = 7.5 * DAY_MS
# The limits on each stored day. Higher limits steady the threshold, and make each version larger.
DAY_ROWS, DAY_VALUES = 20_000, 2**20
# A day is novel if it differs from every other day: this share of its events has moved in some
# feature.
NOVEL_SHARE = 0.15


def earlier_days(
    reference: Sample, layout: Layout, window: Sample, window_layout: Layout
) -> Sample | None:
    """The part of a model's `reference` that the week still needs, in the window's layout."""
    features = rearranged(reference.features, layout, window_layout)
    if features is None or not len(window):
        return None
    kept = _kept_days(np.unique(reference.days), np.unique(window.days))
    earlier = replace(reference, features=features)[np.isin(reference.days, kept)]
    _fill_new_features(earlier, window)
    return earlier if len(earlier) else None


def to_store(week: Sample) -> Sample:
    return Sample.join(day[: _day_rows(week)] for day in week.by_day()).shuffled()


def balanced(week: Sample) -> Sample:
    """Cap each day at the size of a stored day, so the window does not outweigh the others."""
    return week if len(np.unique(week.days)) == 1 else to_store(week)


def oversample_novel_day(week: Sample) -> Sample:
    """If the latest day is unlike all the others, alternate its rows with theirs at the front.

    The networks learn from the leading rows, and would otherwise treat one day in eight as
    outliers.
    """
    *earlier, latest = week.by_day()
    profile = Profile.fit(latest.features, latest.in_order_of_time().features)
    gaps = [(profile.moved_shares(day.features) * ~profile.clocks).max() for day in earlier]
    if min(gaps, default=0) < NOVEL_SHARE:
        return week
    is_latest = week.day_numbers() == len(earlier)
    return week[np.argsort(occurrence_numbers(is_latest.astype(np.int64)), kind="stable")]


def _day_rows(week: Sample) -> int:
    return min(DAY_ROWS, max(DAY_VALUES // week.features.shape[1], 1000))


def _kept_days(stored: Integers, new: Integers) -> list[int]:
    days = [day for day in stored.tolist() if day not in new and abs(new[-1] - day) <= MAX_AGE_MS]
    while days and len(days) + len(new) > REMEMBERED_DAYS:
        # With several refits a day, a later one replaces an earlier one of the same date.
        dates = [day // DAY_MS for day in [*days, *new.tolist()]]
        repeated = (day for n, day in enumerate(days) if dates[n] in dates[n + 1 :])
        days.remove(next(repeated, days[0]))
    return days


def _fill_new_features(earlier: Sample, window: Sample) -> None:
    """Fill each feature that the earlier days lack entirely with values drawn from the window."""
    new = np.isnan(earlier.features).all(axis=0)
    # Whole rows are drawn, so that a category's columns still mark one value.
    drawn = np.random.default_rng(0).integers(len(window), size=len(earlier))
    earlier.features[:, new] = window.features[:, new][drawn]
