"""The Deep SVDD paper's table: one class is normal, and the other nine are anomalies."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import KernelDensity
from sklearn.svm import OneClassSVM

from benchmarks.common import arguments, auroc, images, print_header, print_row
from ringfence_schemas.layout import Layout
from ringfence_trainer.fitting import Options
from ringfence_trainer.pipeline import fit
from ringfence_trainer.recipes.paper import ConvAutoencoder, PaperSVDD, Schedule

DETECTORS = ["OC-SVM", "KDE", "Isolation forest", "Conv. AE", "Soft-boundary", "One-class"]


@dataclass(frozen=True)
class SharedPretraining(PaperSVDD):
    """Starts from an encoder that is already trained, so that three models pretrain once."""

    encoder: torch.nn.Module | None = None

    def pretrain(self, svdd, x, loop):
        svdd.network.load_state_dict(self.encoder.state_dict())
        svdd.network.to(memory_format=torch.channels_last).eval()


def shallow_scores(training, test):
    """Score with the paper's shallow baselines, after PCA that keeps 95% of the variance."""
    pca = PCA(0.95).fit(training / 255)
    training, test = pca.transform(training / 255), pca.transform(test / 255)

    def density(bandwidth, rows):
        return KernelDensity(bandwidth=bandwidth, leaf_size=len(rows)).fit(rows)

    held_out, rest = training[:100], training[100:]
    bandwidth = max(2 ** np.arange(-2, 2, 0.5), key=lambda h: density(h, rest).score(held_out))
    models = [
        OneClassSVM(nu=0.1).fit(training),
        density(bandwidth, training),
        IsolationForest(random_state=0).fit(training),
    ]
    return [-model.score_samples(test) for model in models]


def deep_scores(training, test, shape, epochs=None):
    def fitted(recipe):
        return fit(training, Layout(training.shape[1]), Options(recipe=recipe))

    pretraining = ConvAutoencoder(shape)
    if epochs:
        pretraining = replace(pretraining, schedule=replace(pretraining.schedule, epochs=epochs))
    detectors = [fitted(pretraining)]
    shared = {"encoder": detectors[0].networks.autoencoder.encoder}
    if epochs:
        shared["schedule"] = Schedule(epochs)
    for objective in ("soft-boundary", "one-class"):
        detectors.append(fitted(SharedPretraining(shape, objective, **shared)))
    return [detector.score(test).score for detector in detectors]


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("images", type=Path, help="mnist.npz, or CIFAR-10 with the same keys")
    parser.add_argument("--epochs", type=int, help="of each stage, for a shorter schedule")
    parser.add_argument("--images-used", type=int, help="of each class, and of the test set")
    options = parser.parse_args()
    training, classes, test, test_classes = images(options.images)
    test, test_classes = test[: options.images_used], test_classes[: options.images_used]
    shape = (1, 28, 28) if training.shape[1] == 784 else (3, 32, 32)
    print_header("Normal class", *DETECTORS)
    table = []
    for normal in range(10):
        rows = training[classes == normal][: options.images_used]
        scores = shallow_scores(rows, test) + deep_scores(rows, test, shape, options.epochs)
        table.append([auroc(test_classes != normal, each) for each in scores])
        print_row(normal, *table[-1])
    print_row("Mean", *np.mean(table, axis=0))


if __name__ == "__main__":
    main()
