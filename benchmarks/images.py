"""The default recipes on one-class MNIST: as images, or as a wide table."""

import time

import numpy as np

import ringfence
from benchmarks.common import MNIST_SHAPE, arguments, auroc, images, print_header, print_row


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--flat", action="store_true", help="do not tell it the images' shape")
    options = parser.parse_args()
    shape = None if options.flat else MNIST_SHAPE
    training, classes, test, test_classes = images(options.data / "mnist.npz")
    print_header("Normal digit", "Ringfence", "its autoencoder", "its Deep SVDD", "CPU seconds")
    table = []
    for digit in range(10):
        runs = []
        for seed in options.seeds:
            start = time.process_time()
            detector = ringfence.fit(training[classes == digit], shape=shape, seed=seed)
            seconds = time.process_time() - start
            scores = detector.score(test)
            parts = scores.score, scores.autoencoder, scores.svdd
            runs.append([*(auroc(test_classes != digit, part) for part in parts), seconds])
        table.append(np.mean(runs, axis=0))
        print_row(digit, *table[-1])
    print_row("Mean", *np.mean(table, axis=0))


if __name__ == "__main__":
    main()
