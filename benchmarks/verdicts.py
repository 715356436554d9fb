"""What 50 known anomalies add, beside a random forest that is given the same labels."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import ringfence
from benchmarks import common
from benchmarks.common import print_header, print_row, recall_at

KNOWN = 50


def recalls(rows, anomalous, seed):
    training, test, labels = common.split(rows, anomalous, seed)
    known, test, labels = test[-KNOWN:], test[:-KNOWN], labels[:-KNOWN]
    targets = np.repeat([0, 1], [len(training), KNOWN])
    forest = RandomForestClassifier(random_state=seed).fit(
        np.concatenate([training, known]), targets
    )
    scores = [
        ringfence.fit(training, seed=seed).score(test).score,
        ringfence.fit(training, known_anomalies=known, seed=seed).score(test).score,
        forest.predict_proba(test)[:, 1],
    ]
    return [recall_at(labels, each) for each in scores]


def main():
    parser = common.arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    print_header("Set", "No labels", f"{KNOWN} known anomalies", "Random forest")
    table = []
    for name, rows, anomalous in common.tabular_sets(options.data):
        if anomalous.sum() >= 200:
            table.append(np.mean([recalls(rows, anomalous, s) for s in options.seeds], axis=0))
            print_row(name, *(f"{recall:.2f}" for recall in table[-1]))
    print_row("Mean", *(f"{recall:.3f}" for recall in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
