import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from ringfence.demo import game
from ringfence.evaluation import Ranking
from tests.harness import run


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5))))
def test_the_metrics_match_scikit_learns_also_with_ties(pairs):
    labels, scores = map(np.array, zip((True, 1.0), (False, 2.0), *pairs, strict=True))
    ranking = Ranking.of(labels, scores)
    assert ranking.auroc == pytest.approx(roc_auc_score(labels, scores))
    assert ranking.average_precision == pytest.approx(average_precision_score(labels, scores))


def test_evaluate_measures_a_new_model_or_the_stored_one_beside_baselines(detector, players, bots):
    frame = pd.DataFrame(np.concatenate([bots, players]), columns=game.FEATURES)
    frame.assign(Class=(frame.index < 20).astype(int)).to_csv("day.csv", index=False)
    assert "520 events, 20 of them anomalies" in run("evaluate", "day.csv").out
    detector.save("models")
    lines = run("evaluate", "day.csv", "--baselines").out.splitlines()
    ours, *theirs = (line.split() for line in lines[-5:])
    flagged = detector.score(frame).anomaly
    assert ours[3:5] == [f"{20 / flagged.sum():.3f}", "1.000"]
    assert [row[0] for row in theirs] == ["kNN", "Isolation", "One-class", "Mahalanobis"]
    assert all(float(row[-5]) > 0.9 for row in [ours, *theirs])
    frame.to_csv("day.csv", index=False)
    assert "no label column" in run("evaluate", "day.csv").err
