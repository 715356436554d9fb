"""Account takeovers on Balabit's mouse sessions: is a session unlike its account's own past?"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import ringfence
from benchmarks.common import arguments, print_header, print_row
from ringfence_cases.profiles import DAY_MS

# The sessions have no dates. The training ones are put this long before each test session.
GAP_MS = 14 * DAY_MS


def features(rows):
    return rows.filter(regex="^x_").to_numpy(np.float32)


def own_past(pasts, sessions):
    """Each test session is judged alone, as an entity that has its account's training rows."""
    rows, entities, times = [], [], []
    for number, session in enumerate(sessions):
        past = pasts[session["entity"].iloc[0]]
        rows += [past, features(session)]
        entities += [number] * (len(past) + len(session))
        times += [10**12] * len(past) + [10**12 + GAP_MS] * len(session)
    return ringfence.triage(np.vstack(rows), entities, times).unlike_past(range(len(sessions)))


def pooled(pasts, sessions):
    detector = ringfence.fit(np.vstack(list(pasts.values())), alert_rate=0.01)
    return [detector.score(features(session)).score.mean() for session in sessions]


def knn_for_each_user(pasts, sessions):
    def scorer(past):
        scaler = StandardScaler().fit(past)
        search = NearestNeighbors().fit(np.nan_to_num(scaler.transform(past)))
        return lambda rows: search.kneighbors(np.nan_to_num(scaler.transform(rows)))[0].mean()

    scorers = {user: scorer(past) for user, past in pasts.items()}
    return [scorers[session["entity"].iloc[0]](features(session)) for session in sessions]


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("built", type=Path, help="the folder that holds balabit_mouse.parquet")
    table = pd.read_parquet(parser.parse_args().built / "balabit_mouse.parquet")
    training, test = (table[table["split"] == split] for split in ("train", "test"))
    pasts = {user: features(rows) for user, rows in training.groupby("entity")}
    sessions = [rows for _, rows in test.groupby("session")]
    labels = [session["label"].iloc[0] for session in sessions]
    print_header("Method", "Session AUROC")
    for method in (own_past, pooled, knn_for_each_user):
        print_row(method.__name__, 100 * roc_auc_score(labels, method(pasts, sessions)))


if __name__ == "__main__":
    main()
