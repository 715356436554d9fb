"""Measures the batch size from which a GPU scores faster than the CPU."""

import math
from collections.abc import Callable
from functools import partial
from timeit import repeat

import numpy as np

from ringfence_schemas.batch import Matrix

# Sizes are tried up to this many values. More would find a later crossover, and take longer.
MAX_VALUES = 2**21
# The GPU must take under this share of the CPU's time, so that chance does not choose it.
MARGIN = 0.8

Scorer = Callable[[Matrix], object]


def crossover_rows(on_cpu: Scorer, on_gpu: Scorer, width: int) -> float:
    """The fewest rows that are worth sending to the GPU, or infinity."""
    count = 16
    while count * width <= MAX_VALUES:
        rows = np.zeros((count, width), np.float32)
        # The best of three leaves out the first call, which allocates and chooses kernels.
        cpu, gpu = (
            min(repeat(partial(each, rows), number=1, repeat=3)) for each in (on_cpu, on_gpu)
        )
        if gpu < MARGIN * cpu:
            return count
        count *= 2
    return math.inf
