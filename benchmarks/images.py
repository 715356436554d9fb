"""The default recipe on one-class MNIST, with `shape` given."""

import time

import numpy as np

import ringfence
from benchmarks.common import MNIST_SHAPE, arguments, auroc, images, print_header, print_row


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    training, classes, test, test_classes = images(options.data / "mnist.npz")
    print_header("Normal digit", "Ringfence", "its autoencoder", "its Deep SVDD", "CPU seconds")
    table = []
    for digit in range(10):
        runs = []
        for seed in options.seeds:
            start = time.process_time()
            detector = ringfence.fit(training[classes == digit], shape=MNIST_SHAPE, seed=seed)
            seconds = time.process_time() - start
            scores = detector.score(test)
            parts = scores.score, scores.autoencoder, scores.svdd
            runs.append([*(auroc(test_classes != digit, part) for part in parts), seconds])
        table.append(np.mean(runs, axis=0))
        print_row(digit, *table[-1])
    print_row("Mean", *np.mean(table, axis=0))


if __name__ == "__main__":
    main()
