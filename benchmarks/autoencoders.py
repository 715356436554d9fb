"""The dense autoencoder presets on all of MNIST: as a detector, and to reduce dimensions."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.decomposition import PCA, TruncatedSVD
from torch import nn

import ringfence
from benchmarks.common import arguments, auroc, images, print_header, print_row
from ringfence.demo.digits import noise

PICTURE = Path(__file__).with_name("batchnorm-autoencoder.png")
CODE = 32


def reconstruction_error(training, kinds):
    detector = ringfence.fit(training, preset="batchnorm-autoencoder")
    errors = {kind: detector.score(rows).autoencoder for kind, rows in kinds.items()}
    print_header("Images", "Median error", "AUROC against digits")
    for kind, error in errors.items():
        labels = np.repeat([False, True], [len(errors["digits"]), len(error)])
        separation = auroc(labels, np.append(errors["digits"], error))
        print_row(kind, f"{np.median(error):.2f}", "" if kind == "digits" else separation)

    figure, axes = plt.subplot_mosaic([[kind, "errors"] for kind in kinds], figsize=(11, 4.6))
    for kind, rows in kinds.items():
        pairs = np.stack([rows[:8], detector.reconstruct(rows[:8])]).reshape(2, 8, 28, 28)
        axes[kind].imshow(
            np.vstack([np.hstack(line) for line in pairs]), "gray_r", vmin=0, vmax=255
        )
        axes[kind].set(title=f"{kind}, above their reconstructions", xticks=[], yticks=[])
        axes["errors"].hist(
            errors[kind], np.linspace(0, 3.5, 90), density=True, alpha=0.7, label=kind
        )
    axes["errors"].set(xlabel="Reconstruction error", ylabel="Density", title="Scores")
    axes["errors"].legend()
    figure.tight_layout()
    figure.savefig(PICTURE, dpi=90)


def classifier_accuracy(codes, classes, test_codes, test_classes):
    """The accuracy of the write-up's 64-32-10 dropout network, after 15 epochs on scaled codes."""
    torch.manual_seed(0)
    mean, spread = codes.mean(axis=0), codes.std(axis=0) + 1e-6
    x, test_x = (torch.tensor((each - mean) / spread).float() for each in (codes, test_codes))
    y = torch.tensor(classes).long()
    hidden = [
        m for n in [(CODE, 64), (64, 32)] for m in (nn.Linear(*n), nn.ReLU(), nn.Dropout(0.2))
    ]
    network = nn.Sequential(*hidden, nn.Linear(32, 10))
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for _ in range(15):
        for batch in torch.randperm(len(x)).split(128):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimiser.step()
    return 100 * (network.eval()(test_x).argmax(dim=1).numpy() == test_classes).mean()


def dimension_reduction(training, classes, test, test_classes):
    def report(name, encode, reconstruction):
        rmse = np.sqrt(np.mean((reconstruction - test) ** 2)) / 255
        recall = 100 * (reconstruction[test > 127.5] > 127.5).mean()
        accuracy = classifier_accuracy(encode(training), classes, encode(test), test_classes)
        print_row(name, f"{rmse:.3f}", recall, accuracy)

    print_header(f"To {CODE} numbers", "RMSE", "Recall", "Classifier accuracy")
    for preset in ("profile-autoencoder", "stacked-autoencoder"):
        detector = ringfence.fit(training, preset=preset)
        report(f"`{preset}`", detector.embed, detector.reconstruct(test))
    for name, kind in {"PCA": PCA, "Truncated SVD": TruncatedSVD}.items():
        model = kind(CODE, random_state=0).fit(training)
        report(name, model.transform, model.inverse_transform(model.transform(test)).clip(0, 255))


def main():
    data = arguments(__doc__).parse_args().data
    training, classes, test, test_classes = images(data / "mnist.npz")
    letters = np.load(data / "letters.npz")
    kinds = {
        "digits": test,
        "noise": noise(1000, np.random.default_rng(0)),
        "letters A": letters["x_test"][letters["y_test"] == 0].astype(np.float32),
    }
    reconstruction_error(training, kinds)
    dimension_reduction(training, classes, test, test_classes)


if __name__ == "__main__":
    main()
