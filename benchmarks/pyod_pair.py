"""The baseline's detector."""

import numpy as np
from pyod.models.auto_encoder import AutoEncoder
from pyod.models.deep_svdd import DeepSVDD

BATCH = 4000
# How long PyOD trains has no bearing on how fast it scores.
BRIEFLY = {"autoencoder": {"epoch_num": 1}, "svdd": {"epochs": 1}}


class PyodPair:
    """PyOD's AutoEncoder and DeepSVDD, with a threshold on their standardised sum."""

    def __init__(self, rows, autoencoder=None, svdd=None):
        self.autoencoder = AutoEncoder(verbose=0, **autoencoder or {}).fit(rows)
        self.svdd = DeepSVDD(rows.shape[1], verbose=0, **svdd or {}).fit(rows)
        self.spreads = [model.decision_scores_.std() for model in (self.autoencoder, self.svdd)]
        self.threshold = float(np.quantile(self.score(rows)[0], 0.999))

    def score(self, rows):
        """Return the combined score, the reconstruction errors and the distances."""
        if len(rows) > BATCH:
            parts = [self.score(rows[at : at + BATCH]) for at in range(0, len(rows), BATCH)]
            return np.concatenate(parts, axis=1)
        errors = self.autoencoder.decision_function(rows, batch_size=len(rows))
        distances = self.svdd.decision_function(rows)
        return errors / self.spreads[0] + distances / self.spreads[1], errors, distances
