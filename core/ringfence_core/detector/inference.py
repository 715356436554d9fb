"""Running a network over a matrix of any height, on any device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ringfence_core.detector.matmul import ROW_MULTIPLE, row_multiple
from ringfence_core.detector.staging import STAGED_VALUES, staging_for
from ringfence_schemas.batch import Matrix

Network = Callable[[Tensor], Tensor]

# The most rows, and values, in a slice. On a CPU its activations should stay in the cache.
CPU_SLICE = 4096, 2**19
GPU_SLICE = 2**17, STAGED_VALUES
CPU = torch.device("cpu")


def run_in_slices(network: Network, rows: Matrix, device: torch.device) -> Matrix:
    """Only the outputs come back from the device, once, at the end."""
    with torch.inference_mode():
        return run_on_device(network, rows, device).cpu().numpy()


def run_on_device(network: Network, rows: Matrix, device: torch.device) -> Tensor:
    """They stay on the device. Call this in inference mode."""
    most_rows, most_values = CPU_SLICE if device == CPU else GPU_SLICE
    fitting = max(min(most_rows, most_values // rows.shape[1]), ROW_MULTIPLE)
    step = fitting - fitting % row_multiple(fitting)
    if len(rows) <= step:
        return _run(network, rows, device)
    return torch.cat([_run(network, rows[n : n + step], device) for n in range(0, len(rows), step)])


def _run(network: Network, rows: Matrix, device: torch.device) -> Tensor:
    try:
        return network(_upload(rows, device))[: len(rows)]
    except torch.OutOfMemoryError:
        if len(rows) <= ROW_MULTIPLE:
            raise
    # Outside the handler, whose traceback would keep the failed attempt's memory.
    return torch.cat([_run(network, half, device) for half in np.array_split(rows, 2)])


def _upload(rows: Matrix, device: torch.device) -> Tensor:
    count, width = rows.shape
    # A GPU's kernels change with the batch anyway, and there padding would be one more copy.
    group = row_multiple(count) if device == CPU else 1
    spare = -count % group if count else group
    # torch shares only memory that is contiguous and writable.
    if spare or not rows.flags.carray:
        given, rows = rows, np.zeros((count + spare, width), np.float32)
        rows[:count] = given
    tensor = torch.from_numpy(rows)
    if device == CPU:
        return tensor
    return staging_for(device).upload(tensor) if device.type == "cuda" else tensor.to(device)
