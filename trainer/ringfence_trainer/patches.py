"""Adapts the stored days of the week to a game patch.

After a patch on Tuesday, no model has seen a patched weekend. But last Tuesday and this one show
what the patch did to each feature. So the refit adds a copy of each earlier day with that change
applied. The originals stay too, since the change may be a holiday that ends tomorrow.
"""

from dataclasses import replace

import numpy as np

from ringfence_core.clock import DAY_MS
from ringfence_core.detector.profile import Profile
from ringfence_core.sample import Sample
from ringfence_schemas.batch import Mask, Matrix

# A patch is assumed if this share of the entities has moved in some feature. A lower value detects
# smaller patches, but also mistakes chance for one, and each copy makes the model less sensitive
# for a week.
PATCH_SHARE = 0.15
# Once there is a patch, the features that moved by this much are changed in the copy.
CHANGED_SHARE = 0.05
# Both compared days need this many entities. Fewer would suit smaller streams, but mistake chance
# for a patch more often.
MIN_ENTITIES = 100
# More quantiles follow a change more closely, but follow its noise too.
QUANTILES = np.linspace(0.02, 0.98, 25)


def add_patched_copies(window: Sample, earlier: Sample) -> tuple[Sample, Sample]:
    """Return `window` with its era set, and `earlier` with patched copies if there was a patch."""
    window = replace(window, eras=np.full(len(window), earlier.eras.max()))
    latest = window[window.days == window.days.max()]
    a_week_ago = np.abs(latest.days[0] - 7 * DAY_MS - earlier.days) < DAY_MS / 2
    versions = [day.one_per_entity() for day in earlier[a_week_ago].by_day()]
    now = latest.one_per_entity().features
    if not versions or min(len(now), *map(len, versions)) < MIN_ENTITIES:
        return window, earlier
    profile = Profile.fit(now, latest.in_order_of_time().features)
    gaps = [
        profile.moved_shares(day.features) * _comparable(day.features, profile) for day in versions
    ]
    best = int(np.argmin([each.max() for each in gaps]))
    then, era = versions[best].features, versions[best].eras[0]
    if gaps[best].max() < PATCH_SHARE:
        return replace(window, eras=np.full(len(window), era)), earlier

    window = replace(window, eras=window.eras + 1)
    originals = earlier[earlier.eras == era]
    # The last stored day is not copied. The patch probably came during that day, so its copy would
    # be patched twice.
    copied = originals[originals.days < earlier.days.max()]
    features = copied.features.copy()
    for place in np.flatnonzero(gaps[best] > CHANGED_SHARE):
        features[:, place] = _map_quantiles(features[:, place], then[:, place], now[:, place])
    copies = replace(copied, features=features, eras=np.full(len(copied), window.eras[0]))
    # A day that now has an original and a copy needs no third version.
    others = earlier[~np.isin(earlier.days, originals.days)]
    return window, Sample.join([others, originals, copies])


def _comparable(then: Matrix, now: Profile) -> Mask:
    return np.asarray(~now.clocks & (now.missing < 0.9) & (np.isnan(then).mean(axis=0) < 0.9))


def _map_quantiles(values: Matrix, then: Matrix, now: Matrix) -> Matrix:
    """Map each quantile of `then` to that of `now`, and extrapolate linearly beyond them."""
    before, after = (np.nanquantile(each, QUANTILES) for each in (then, now))
    slope = np.ptp(after) / np.ptp(before) if np.ptp(before) else 1
    knots, places, counts = np.unique(before, return_inverse=True, return_counts=True)
    inside = values.clip(knots[0], knots[-1])
    mapped = np.interp(inside, knots, np.bincount(places, after) / counts)
    return np.asarray(mapped + slope * (values - inside), np.float32)
