"""Learns from both kinds of verdict which entities are bad."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from ringfence_core.sample import Vector
from ringfence_schemas.batch import Mask, Matrix

TREES = 100
# Most undecided entities are honest, so a sample of them stands in for more normal verdicts. More
# of them, or more weight, gives fewer false alarms, but hides the farms that are not yet found.
UNDECIDED_SAMPLE, UNDECIDED_WEIGHT = 2000, 0.01
# Larger leaves carry a verdict to more of its neighbours, and draw rougher borders.
LEAF_ENTITIES = 20
# Each split picks the best of this share of the inputs. More follows the verdicts more closely.
SPLIT_INPUTS = 0.4
CHUNK_ENTITIES = 8192


def learned_risk(inputs: Matrix, is_bad: Mask, is_normal: Mask, rng: np.random.Generator) -> Vector:
    """From 0 to 1 for every entity. There must be at least one bad one."""
    trees = fit_forest(inputs, is_bad, is_normal, rng).estimators_

    def mean_risk(chunk: Matrix) -> Vector:
        # The forest's own method swaps the process's warning filters, which threads would garble.
        risks = (tree.predict_proba(chunk, check_input=False)[:, -1] for tree in trees)
        return np.asarray(sum(risks) / len(trees))

    # Chunks stay in the CPU's cache while all trees read them, and trees release the GIL.
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        chunks = np.array_split(inputs, 1 + len(inputs) // CHUNK_ENTITIES)
        return np.concatenate(list(threads.map(mean_risk, chunks)))


def fit_forest(
    inputs: Matrix,
    is_bad: Mask,
    is_normal: Mask,
    rng: np.random.Generator,
    leaf_size: int = LEAF_ENTITIES,
    undecided_weight: float = UNDECIDED_WEIGHT,
) -> ExtraTreesClassifier:
    decided = is_bad | is_normal
    undecided = rng.permutation(np.flatnonzero(~decided))[:UNDECIDED_SAMPLE]
    chosen = np.concatenate([np.flatnonzero(decided), undecided])
    leaf = min(leaf_size, len(chosen) // 50 + 1)
    forest = ExtraTreesClassifier(
        TREES, min_samples_leaf=leaf, max_features=SPLIT_INPUTS, random_state=rng.integers(2**31)
    )
    forest.fit(inputs[chosen], is_bad[chosen], np.where(decided[chosen], 1, undecided_weight))
    return forest
