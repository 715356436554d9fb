"""Loads and splits the benchmarks' data, and prints their tables."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

MNIST_SHAPE = (1, 28, 28)


def arguments(description, *, data=True):
    """Return the parser that each benchmark extends, and limit computation to one thread."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="the data folder: see benchmarks/README.md")
    return parser


def images(path):
    """Training images, their classes, test images, their classes."""
    data = np.load(path)
    training, test = (data[name].astype(np.float32) for name in ("x_train", "x_test"))
    return training, data["y_train"], test, data["y_test"]


def tabular_sets(folder):
    for path in sorted((folder / "tabular").glob("*.npz")):
        data = np.load(path)
        yield path.stem, data["X"].astype(np.float32), data["y"].astype(bool)


def shill_bidding(folder):
    table = np.loadtxt(folder / "shill_bidding.csv", np.float32, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1] == 1


def split(rows, anomalous, seed, contamination=0.0):
    """Training rows, test rows and the test rows' labels."""
    rng = np.random.default_rng(seed)
    normal, anomalies = rng.permutation(rows[~anomalous]), rng.permutation(rows[anomalous])
    half = len(normal) // 2
    training, normal = normal[: min(half, 10_000)], normal[half:]
    hidden = min(int(contamination * len(training)), len(anomalies) // 2)
    training, anomalies = np.concatenate([training, anomalies[:hidden]]), anomalies[hidden:]
    if len(normal) + len(anomalies) > 20_000:
        anomalies = anomalies[:5000]
        normal = normal[: 20_000 - len(anomalies)]
    labels = np.repeat([False, True], [len(normal), len(anomalies)])
    return rng.permutation(training), np.concatenate([normal, anomalies]), labels


def simulated_rows(count, width, seed=0):
    """Correlated, skewed features, from one fixed population."""
    mixing = np.random.default_rng(width).normal(size=(8, width)) / 6
    rng = np.random.default_rng(seed)
    return np.exp(rng.normal(size=(count, 8)) @ mixing + rng.normal(0, 0.1, (count, width))).astype(
        "<f4"
    )


def feature_names(width):
    return [f"feature_{place}" for place in range(width)]


def auroc(labels, scores):
    return 100 * roc_auc_score(labels, scores)


def recall_at(labels, scores, false_alarms=0.01):
    return (scores[labels] > np.quantile(scores[~labels], 1 - false_alarms)).mean()


def print_row(*cells):
    """A row of a Markdown table."""
    shown = (f"{cell:.1f}" if isinstance(cell, float | np.floating) else cell for cell in cells)
    print(f"| {' | '.join(map(str, shown))} |", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
