"""Real handwritten digits, and two kinds of image that are not digits.

ones.npz is the first 2,500 ones of MNIST's training set, by Yann LeCun, Corinna Cortes and
Christopher Burges (CC BY-SA 3.0).
"""

from importlib.resources import files

import numpy as np

from ringfence_schemas.batch import Matrix, as_float32

SHAPE = (1, 28, 28)
SIDE = 28


def handwritten_ones() -> Matrix:
    with files("ringfence.demo").joinpath("ones.npz").open("rb") as file:
        return as_float32(np.load(file)["images"])


def noise(count: int, rng: np.random.Generator) -> Matrix:
    return as_float32(rng.integers(0, 256, (count, SIDE * SIDE)))


def letters_a(count: int, rng: np.random.Generator) -> Matrix:
    """The letter A, drawn as three bold strokes that fill the frame, like a printed letter."""
    apex, left, right = (
        rng.normal(point, 1.3, (count, 2)) for point in [(14, 3), (4, 25), (24, 25)]
    )
    bar = rng.uniform(0.55, 0.75, (count, 1))
    strokes = [
        (apex, left),
        (apex, right),
        (apex + bar * (left - apex), apex + bar * (right - apex)),
    ]
    pixels = np.stack(np.meshgrid(range(SIDE), range(SIDE)), axis=-1).reshape(-1, 2)
    distances = []
    for start, end in strokes:
        along, to_pixel = (end - start)[:, None], pixels - start[:, None]
        reach = ((to_pixel * along).sum(-1) / (along**2).sum(-1)).clip(0, 1)
        distances.append(np.linalg.norm(to_pixel - reach[..., None] * along, axis=-1))
    thickness = rng.uniform(2, 3.5, (count, 1))
    return as_float32((255 * (thickness - np.min(distances, axis=0)).clip(0, 1)).round())
