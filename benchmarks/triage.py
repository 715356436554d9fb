"""The analyst's protocol on real abuse data: 15 rounds of 20 verdicts, answered from the labels."""

from pathlib import Path

import numpy as np
from coniferest.label import Label
from coniferest.pineforest import PineForest
from sklearn.cluster import HDBSCAN
from sklearn.ensemble import IsolationForest, RandomForestClassifier

import ringfence
from benchmarks import abuse_sets
from benchmarks.common import arguments, print_header, print_row, recall_at
from ringfence_cases.ranks import ranked

ROUNDS, BATCH = 15, 20
TOP_FARMS = 10
BANDS = [1, 2, 5, 10, 20, 50]


class Forests:
    """The peer: an isolation forest, and then a random forest that is refitted on the verdicts."""

    def __init__(self, means, seed):
        self._means, self._seed, self._verdicts = means, seed, {}
        self._risk = -IsolationForest(random_state=seed).fit(means).score_samples(means)

    def next(self, count):
        order = np.argsort(-self._risk, kind="stable")
        return order[~np.isin(order, list(self._verdicts))][:count].tolist()

    def decide(self, verdicts):
        self._verdicts |= verdicts
        is_bad = [verdict == "anomalous" for verdict in self._verdicts.values()]
        if any(is_bad) and not all(is_bad):
            forest = RandomForestClassifier(random_state=self._seed)
            forest.fit(self._means[list(self._verdicts)], is_bad)
            self._risk = forest.predict_proba(self._means)[:, 1]

    def risk(self, entities):
        return self._risk[entities]


class Pine:
    """The peer PineForest, an isolation forest that keeps the trees which fit the verdicts."""

    def __init__(self, means, seed):
        self._means, self._verdicts = means.astype(np.float64, order="C"), {}
        self._forest = PineForest(random_seed=seed, n_jobs=1).fit(self._means)
        self._risk = -self._forest.score_samples(self._means)

    next, risk = Forests.next, Forests.risk

    def decide(self, verdicts):
        self._verdicts |= verdicts
        labels = [Label.A if each == "anomalous" else Label.R for each in self._verdicts.values()]
        self._forest.fit_known(self._means, self._means[list(self._verdicts)], np.array(labels))
        self._risk = -self._forest.score_samples(self._means)


def hdbscan_farms(means):
    """The peer for farms: HDBSCAN's clusters on the same ranks, the tightest first."""
    points = ranked(means)
    labels = HDBSCAN(min_cluster_size=10, copy=True).fit_predict(points)
    clusters = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    return sorted(clusters, key=lambda members: points[members].var(axis=0).sum())


def work_through(queue, is_bad):
    """Bad accounts in the first 100, those found, and then the recall on the undecided."""
    first, decided = is_bad[queue.next(100)].sum(), []
    for _ in range(ROUNDS):
        batch = queue.next(BATCH)
        queue.decide({n: "anomalous" if is_bad[n] else "normal" for n in batch})
        decided += batch
    rest = np.setdiff1d(np.arange(len(is_bad)), decided)
    return first, is_bad[decided].sum(), 100 * recall_at(is_bad[rest], queue.risk(rest))


def bad_in_farms(farms, is_bad):
    members = [entity for farm in farms[:TOP_FARMS] for entity in farm]
    return 100 * is_bad[members].mean() if members else np.nan


def honest_over_bar(queue, data):
    """For each band of activity, the percentage of honest accounts that are over a bar of 1%."""
    is_over = np.isin(np.arange(len(data.is_bad)), queue.over_bar(0.01))
    bands = np.digitize(np.bincount(data.entities), BANDS)
    return [100 * is_over[~data.is_bad & (bands == n + 1)].mean() for n in range(len(BANDS))]


def measure(name, table, seed):
    data = abuse_sets.sample(table, seed)
    queue, means = ringfence.triage(data.rows, data.entities, data.times, seed), data.means()
    figures = {}
    if name in ("Twitter", "Hop"):
        found = [farm.entities for farm in queue.farms()], hdbscan_farms(means)
        figures["farms"] = [bad_in_farms(farms, data.is_bad) for farms in found]
    if name == "Wikipedia":
        figures["bar before"] = honest_over_bar(queue, data)
    queues = queue, Forests(means, seed), Pine(means, seed)
    figures["protocol"] = np.transpose([work_through(each, data.is_bad) for each in queues]).ravel()
    if name == "Wikipedia":
        figures["bar after"] = honest_over_bar(queue, data)
    return figures


def protocol_options(description):
    parser = arguments(description)
    parser.add_argument(
        "built", type=Path, help="the folder of the sets that are built from clones"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    return parser.parse_args()


def main():
    options = protocol_options(__doc__)
    titles = [each for title in ("First 100", "Found", "Recall") for each in (title, "RF", "Pine")]
    print_header("Set", *titles)
    means = {}
    for name in abuse_sets.NAMES:
        table = abuse_sets.read(name, options.data, options.built)
        runs = [measure(name, table, seed) for seed in options.seeds]
        means[name] = {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}
        print_row(name, *means[name]["protocol"])
    print_row("Mean", *np.mean([each["protocol"] for each in means.values()], axis=0))
    print_header("Bad accounts in the ten top farms, %", "Ringfence", "HDBSCAN")
    for name in ("Twitter", "Hop"):
        print_row(name, *means[name]["farms"])
    print_header("Wikipedia's honest over the bar, %", *(f"From {n} edits" for n in BANDS))
    for moment in ("before", "after"):
        print_row(f"{moment} the verdicts", *means["Wikipedia"][f"bar {moment}"])


if __name__ == "__main__":
    main()
