"""The Deep SVDD paper's stop-sign experiment, run on MNIST because its data is unavailable.

Foolbox's Boundary Attack turns images of other digits into images that look like the normal digit
to a person, and not to a small classifier. Each detector has to tell them from real ones.
"""

import foolbox
import numpy as np
import torch
from torch import nn

import ringfence
from benchmarks.common import MNIST_SHAPE, arguments, auroc, images, print_header, print_row
from benchmarks.paper import DETECTORS, deep_scores, shallow_scores

NORMAL_DIGIT = 8
ATTACKS = 100
ATTACK_STEPS = 3000


def small_classifier(x, y):
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimiser = torch.optim.Adam(network.parameters())
    for _ in range(3):
        for batch in torch.randperm(len(x)).split(128):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimiser.step()
    return network.eval()


def main():
    data = arguments(__doc__).parse_args().data
    training, classes, test, test_classes = images(data / "mnist.npz")
    torch.manual_seed(0)
    x, test_x = (torch.tensor(rows / 255).view(-1, *MNIST_SHAPE) for rows in (training, test))
    classifier = small_classifier(x, torch.tensor(classes).long())
    guesses = classifier(test_x).argmax(dim=1).numpy()
    right, normal = guesses == test_classes, test_classes == NORMAL_DIGIT
    targets = np.flatnonzero(right & normal)[:ATTACKS]
    _, attacked, fooled = foolbox.attacks.BoundaryAttack(steps=ATTACK_STEPS)(
        foolbox.PyTorchModel(classifier, bounds=(0, 1)),
        test_x[targets],
        torch.full([ATTACKS], NORMAL_DIGIT),
        starting_points=test_x[right & ~normal][:ATTACKS],
        epsilons=None,
    )
    distance = (attacked - test_x[targets]).flatten(1).norm(dim=1).median()
    print(f"The classifier is right on {right.mean():.1%}, and fooled by {fooled.sum()} attacks.")
    print(f"Their median L2 distance from the real image is {distance:.2f}.")

    real = np.delete(test, targets, axis=0)[np.delete(normal, targets)]
    rows = np.concatenate([real, (255 * attacked[fooled].flatten(1)).round().numpy()])
    labels = np.arange(len(rows)) >= len(real)
    training = training[classes == NORMAL_DIGIT]
    scores = shallow_scores(training, rows) + deep_scores(training, rows, MNIST_SHAPE)
    scores.append(ringfence.fit(training, shape=MNIST_SHAPE).score(rows).score)
    print_header("", *DETECTORS, "Default")
    print_row("Boundary Attack", *(auroc(labels, each) for each in scores))


if __name__ == "__main__":
    main()
