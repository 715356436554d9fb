"""Everything that can be known of the entities before any verdict."""

from collections.abc import Mapping

import numpy as np

from ringfence_cases.farms import farm_ids, find_farms, too_alike
from ringfence_cases.neighbours import NEIGHBOURS, Neighbours
from ringfence_cases.own_past import OwnPast
from ringfence_cases.profiles import HALF_LIFE_MS, Profiles
from ringfence_cases.ranks import activity_bands, ranked, tail_scores
from ringfence_cases.unusualness import unusualness
from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix
from ringfence_schemas.layout import Layout

# A farm's member ranks like an entity of this tail score. It is high, because lone entities also
# have turns of their own.
FARM_SCORE = 4
# An entity is unlike its past from this log-likelihood ratio on. A lower one finds subtler changes,
# and more players on an odd day.
MIN_CHANGE_EVIDENCE = 3
# Two entities with different values of a category lie about this far apart in it, where a number's
# standard deviation is 1. More splits farms whose members vary it, and isolates uncommon values.
CATEGORY_DISTANCE = 0.25


class Signals:
    """Each vector has an entry for each entity. The three signals are on the scale of -log10 p."""

    def __init__(
        self, profiles: Profiles, comparable: Matrix, seed: int, earlier_farms: Mapping[str, str]
    ) -> None:
        """`comparable` holds the entities' means, standardised by any segments."""
        self.profiles = profiles
        self.points = _points(profiles.means, profiles.layout)
        self.neighbours = neighbours = Neighbours.of(self.points, seed)
        self.bands = activity_bands(profiles.events)
        self.own_past = OwnPast.of(profiles)

        # Farms may span segments, but an entity is unusual only among its own.
        within = (
            neighbours
            if comparable is profiles.means
            else Neighbours.of(_points(comparable, profiles.layout), seed)
        )
        unusual = unusualness(
            profiles.overall[:, -1],
            comparable[:, : profiles.layout.numbers or None],
            within,
            self.bands,
            seed,
        )
        # Somebody always ranks first, so the evidence has to be strong in itself too.
        strength = (self.own_past.evidence - MIN_CHANGE_EVIDENCE).clip(min=0) / np.log(10)
        changed = np.minimum(tail_scores(self.own_past.evidence, self.bands), strength)
        is_alike = too_alike(neighbours, unusual)
        self.inputs = self._learner_inputs(unusual, changed)

        self.farms = find_farms(neighbours, is_alike)
        names = [[profiles.entities[number] for number in farm] for farm in self.farms]
        self.farm_ids = farm_ids(names, earlier_farms)
        self.farm_of, farm_times = np.full(len(profiles), -1), profiles.last_times.copy()
        for farm, members in enumerate(self.farms):
            self.farm_of[members], farm_times[members] = farm, farm_times[members].max()

        # A farm's members are often the most unusual, and would push lone cheaters down.
        alone = tail_scores(unusual * (self.farm_of < 0), self.bands)
        self.unusual = self._faded(alone, profiles.last_times)
        self.changed = self._faded(changed, profiles.last_times)
        crowded = is_alike * (FARM_SCORE + np.log10(neighbours.crowding()) / 10)
        self.crowded = self._faded(crowded, farm_times)
        strongest = np.maximum.reduce([self.unusual, self.changed, self.crowded])
        self.prior: Vector = strongest / strongest.max()
        """The risk before any verdict."""

    def distances_from(self, number: int) -> Matrix:
        """The squared distance of every entity from this one."""
        gaps = self.points - self.points[number]
        return np.asarray(np.einsum("ij,ij->i", gaps, gaps))

    def _faded(self, scores: Vector, last_times: Integers) -> Vector:
        """The p-value of a silent entity or farm doubles with each half-life."""
        # Silence counts from the median, as most accounts of a long history have left.
        silences = (np.median(self.profiles.last_times) - last_times).clip(min=0)
        return np.asarray((scores - np.log10(2) * silences / HALF_LIFE_MS).clip(min=scores / 100))

    def _learner_inputs(self, unusual: Vector, changed: Vector) -> Matrix:
        """These do not fade. Banned entities fall silent, and silence must not look bad."""
        profiles, neighbours = self.profiles, self.neighbours
        crowding = [np.log(neighbours.crowding(nth)) for nth in (1, 5, NEIGHBOURS)]
        scores = ranked(profiles.overall.mean[:, -1:])
        columns = [self.points, *crowding, neighbours.reach, unusual, scores]
        if profiles.events.max() > 1:
            columns += [ranked(profiles.overall.variance[:, :-1]), np.log(profiles.events), changed]
        return np.hstack([np.reshape(c, (len(profiles), -1)) for c in columns], dtype=np.float32)


def _points(means: Matrix, layout: Layout) -> Matrix:
    """Ranks would put an uncommon value far from everybody, so categories keep their shares."""
    points = ranked(means[:, : layout.numbers])
    if not layout.categories:
        return points
    shares = np.nan_to_num(means[:, layout.numbers :])
    return np.hstack([points, CATEGORY_DISTANCE * (shares - shares.mean(axis=0))], dtype=np.float32)
