"""Works out which day each of a window's events belongs to, though senders may lie about it."""

from dataclasses import replace

import numpy as np

from ringfence_core.clock import DAY_MS, now_ms
from ringfence_core.sample import Integers, Sample, within_cap

# A date counts only if it has this share of the busiest date's events, with each entity capped. A
# larger share is harder for liars to reach, but overlooks quiet days.
MIN_DATE_SHARE = 0.25
# A window is a stored day read again if it holds this share of that day's events.
REPEAT_SHARE = 0.9


def with_days(window: Sample, stored: Sample | None) -> Sample:
    """Set each event's day. A window that covers three dates or more is split by weekday."""
    timed = window[window.ts > 0]
    if len(timed) <= len(window) / 2:
        return replace(window, days=np.full(len(window), _undated_day(window, stored)))
    dates = _real_dates(timed)
    if len(dates) < 3:
        honest = timed[np.isin(timed.ts // DAY_MS, dates)]
        return replace(window, days=np.full(len(window), int(np.median(honest.ts))))
    latest_of_weekday = np.zeros(7, np.int64)
    np.maximum.at(latest_of_weekday, dates % 7, dates)
    nearest = dates[np.searchsorted(dates, window.ts // DAY_MS).clip(max=len(dates) - 1)]
    return replace(window, days=latest_of_weekday[nearest % 7] * DAY_MS + DAY_MS // 2)


def _real_dates(timed: Sample) -> Integers:
    """The busiest run of busy dates that has no gap of a week or more."""
    capped = timed[within_cap(timed.entities, 0.5)]
    dates, counts = np.unique(capped.ts // DAY_MS, return_counts=True)
    busy = counts >= MIN_DATE_SHARE * counts.max()
    dates, counts = dates[busy], counts[busy]
    runs = np.cumsum(np.diff(dates, prepend=dates[0]) >= 7)
    return np.asarray(dates[runs == np.bincount(runs, counts).argmax()])


def _undated_day(window: Sample, stored: Sample | None) -> int:
    """An undated window is a stored day read again, or else the day after the last stored one."""
    now = now_ms()
    if not stored:
        return now
    events = set(_fingerprints(window))
    for day in stored.by_day():
        if np.mean([each in events for each in _fingerprints(day[:200])]) > REPEAT_SHARE:
            return int(day.days[0])
    last = int(stored.days.max())
    # Several refits in one day keep their real times, so they do not age the stored days.
    return now if last < now < last + DAY_MS else last + DAY_MS


def _fingerprints(sample: Sample) -> list[int]:
    pairs = zip(sample.positions.tolist(), sample.features, strict=True)
    return [hash((position, row.tobytes())) for position, row in pairs]
