"""The peers of the tabular benchmark, at their defaults, on standardised input."""

import torch
from pyod.models.auto_encoder import AutoEncoder
from pyod.models.deep_svdd import DeepSVDD

from ringfence.evaluation import baselines, standardiser


def peer_scores(training, test, seed):
    scores = {name: score(test) for name, score in baselines(training, seed)}
    prepare = standardiser(training)
    torch.manual_seed(seed)
    networks = {
        "PyOD AutoEncoder": AutoEncoder(verbose=0, random_state=seed),
        "PyOD DeepSVDD": DeepSVDD(training.shape[1], verbose=0, random_state=seed),
    }
    for name, network in networks.items():
        scores[name] = network.fit(prepare(training)).decision_function(prepare(test))
    return scores
