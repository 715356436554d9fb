"""Running a network over a matrix of any height."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ringfence_schemas.batch import Matrix

# Kernels treat leftover rows with other instructions, which round differently. Whole groups of
# rows make a row's score the same wherever in whatever batch it stands.
ROW_GROUP = 32
# A slice's activations should stay in the CPU's cache. A GPU wants all the rows it can get.
CPU_SLICE_ROWS, CPU_SLICE_VALUES = 1024, 2**17
GPU_SLICE_ROWS, GPU_SLICE_VALUES = 2**16, 2**24


def run_in_slices(
    network: Callable[[Tensor], Tensor], rows: Matrix, device: torch.device
) -> Matrix:
    count, width = rows.shape
    if device.type == "cpu":
        step = min(CPU_SLICE_ROWS, CPU_SLICE_VALUES // width)
    else:
        step = min(GPU_SLICE_ROWS, GPU_SLICE_VALUES // width)
    step = _whole_groups(step)
    outputs = []
    with torch.no_grad():
        for start in range(0, max(count, 1), step):
            part = rows[start : start + step]
            padded = np.zeros((_whole_groups(len(part)), width), np.float32)
            padded[: len(part)] = part
            outputs.append(network(torch.from_numpy(padded).to(device))[: len(part)])
    return torch.cat(outputs).cpu().numpy()


def _whole_groups(rows: int) -> int:
    return max(rows + -rows % ROW_GROUP, ROW_GROUP)
