"""The analyst's protocol on real abuse data: 15 rounds of 20 verdicts, answered from the labels."""

from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest, RandomForestClassifier

import ringfence
from benchmarks import abuse_sets
from benchmarks.common import arguments, print_header, print_row, recall_at

ROUNDS, BATCH = 15, 20
TOP_FARMS = 10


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


def work_through(queue, is_bad):
    """Bad accounts in the first 100, those found, and then the recall on the undecided."""
    first, decided = is_bad[queue.next(100)].sum(), []
    for _ in range(ROUNDS):
        batch = queue.next(BATCH)
        queue.decide({n: "anomalous" if is_bad[n] else "normal" for n in batch})
        decided += batch
    rest = np.setdiff1d(np.arange(len(is_bad)), decided)
    return first, is_bad[decided].sum(), 100 * recall_at(is_bad[rest], queue.risk(rest))


def measure(table, seed):
    data = abuse_sets.sample(table, seed)
    queue = ringfence.triage(data.rows, data.entities, data.times, seed)
    members = [entity for farm in queue.farms()[:TOP_FARMS] for entity in farm.entities]
    in_farms = 100 * data.is_bad[members].mean() if members else np.nan
    ours, theirs = (
        work_through(each, data.is_bad) for each in (queue, Forests(data.means(), seed))
    )
    return *np.column_stack([ours, theirs]).ravel(), in_farms


def main():
    parser = arguments(__doc__)
    parser.add_argument(
        "built", type=Path, help="the folder of the sets that are built from clones"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    titles = ["First 100", "peer", "Found", "peer", "Recall", "peer", "Bad in the top farms"]
    print_header("Set", *titles)
    figures = []
    for name in abuse_sets.NAMES:
        table = abuse_sets.read(name, options.data, options.built)
        figures.append(np.mean([measure(table, seed) for seed in options.seeds], axis=0))
        print_row(name, *figures[-1])
    print_row("Mean", *np.mean(figures, axis=0)[:-1], "")


if __name__ == "__main__":
    main()
