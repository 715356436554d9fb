"""The default recipe beside its peers on 22 tabular sets and on shill bidding."""

from collections import defaultdict

import numpy as np
from joblib import Memory
from sklearn.metrics import average_precision_score

import ringfence
from benchmarks import common
from benchmarks.common import auroc, print_header, print_row, recall_at
from benchmarks.peers import peer_scores

RATES = (0.01, 0.001)


def ringfence_scores(detector, test):
    scores = detector.score(test)
    return {
        "Ringfence": scores.score,
        "its autoencoder": scores.autoencoder,
        "its Deep SVDD": scores.svdd,
    }


def first_reasons(detector, training, normal, rng):
    """Make one feature of each row extreme. For each alert, return whether it is the top reason."""
    rows = normal[:200].copy()
    places = rng.integers(rows.shape[1], size=len(rows))
    beyond = training.max(axis=0) + 10 * np.where(training.std(axis=0), training.std(axis=0), 1)
    rows[np.arange(len(rows)), places] = beyond[places]
    first = np.array([reasons[0].feature for reasons in detector.explain(rows)])
    return (first == places)[detector.score(rows).anomaly]


def main():
    parser = common.arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cache", help="a folder that keeps the peers' scores, most of the cost")
    options = parser.parse_args()
    peers = Memory(options.cache, verbose=0).cache(peer_scores)
    sets = [*common.tabular_sets(options.data), ("shill", *common.shill_bidding(options.data))]
    figures, p_values, reasons = defaultdict(list), [], []
    for seed in options.seeds:
        for name, rows, anomalous in sets:
            for contamination in (0, 0.05):
                training, test, labels = common.split(rows, anomalous, seed, contamination)
                detector = ringfence.fit(training, seed=seed)
                scores = ringfence_scores(detector, test)
                scores |= peers(training, test, seed)
                for who, each in scores.items():
                    precision = 100 * average_precision_score(labels, each)
                    figure = auroc(labels, each), precision, 100 * recall_at(labels, each)
                    figures[who, name, contamination].append(figure)
                if not contamination:
                    rng = np.random.default_rng(seed)
                    reasons.extend(first_reasons(detector, training, test[~labels], rng))
                    if len(training) >= 5000:
                        p_values.extend(10 ** -scores["Ringfence"][~labels])
    report(figures, list(scores), [name for name, _, _ in sets[:-1]])
    for rate in RATES:
        print(f"At {rate}, normal rows alert at {np.mean(np.less(p_values, rate)) / rate:.2f}x.")
    print(f"The extreme feature is the first reason in {np.mean(reasons):.1%} of {len(reasons)}.")


def report(figures, detectors, names):
    def mean(who, sets, contamination):
        return np.mean([figures[who, name, contamination] for name in sets], axis=(0, 1))

    print_header("", "AUROC", "AP", "AUROC, 5%", "AP, 5%", "Shill recall", "Shill recall, 5%")
    for who in detectors:
        shill = (mean(who, ["shill"], contamination)[2] for contamination in (0, 0.05))
        print_row(who, *mean(who, names, 0)[:2], *mean(who, names, 0.05)[:2], *shill)
    print_header("Set", "Ringfence", "Best peer", "Ringfence, 5%", "Best peer, 5%")
    for name in names:
        cells = []
        for contamination in (0, 0.05):
            ours, _, _, *peers = ((mean(who, [name], contamination)[0], who) for who in detectors)
            cells += [ours[0], "{:.1f} {}".format(*max(peers))]
        print_row(name, *cells)
    print()


if __name__ == "__main__":
    main()
