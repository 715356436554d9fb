"""Runs a network over any number of rows, slice by slice, on any device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ringfence_core.detector.matmul import ROW_MULTIPLE, row_multiple
from ringfence_core.detector.precision import full_precision
from ringfence_core.detector.staging import STAGED_VALUES, staging_for
from ringfence_schemas.batch import Matrix

Network = Callable[[Tensor], Tensor]

# A slice's limits, as (rows, values). Larger slices spread torch's overhead per call over more
# rows, but their activations overflow the CPU's cache, or take more of the GPU's memory.
CPU_SLICE_LIMITS = 4096, 2**19
GPU_SLICE_LIMITS = 2**17, STAGED_VALUES
CPU = torch.device("cpu")


def run_in_slices(network: Network, rows: Matrix, device: torch.device) -> Matrix:
    """Return the network's outputs in host memory. They leave the device in a single copy."""
    with torch.inference_mode():
        return run_on_device(network, rows, device).cpu().numpy()


def run_on_device(network: Network, rows: Matrix, device: torch.device) -> Tensor:
    """Return the network's outputs as a tensor on the device. Call this in inference mode."""
    max_rows, max_values = CPU_SLICE_LIMITS if device == CPU else GPU_SLICE_LIMITS
    limit = max(min(max_rows, max_values // rows.shape[1]), ROW_MULTIPLE)
    step = limit - limit % row_multiple(limit)
    with full_precision:
        if len(rows) <= step:
            return _run(network, rows, device)
        starts = range(0, len(rows), step)
        return torch.cat([_run(network, rows[n : n + step], device) for n in starts])


def _run(network: Network, rows: Matrix, device: torch.device) -> Tensor:
    try:
        return network(_upload(rows, device))[: len(rows)]
    except torch.OutOfMemoryError:
        if len(rows) <= ROW_MULTIPLE:
            raise
    # Retry outside the `except` block, whose traceback keeps the failed attempt's tensors alive.
    return torch.cat([_run(network, half, device) for half in np.array_split(rows, 2)])


def _upload(rows: Matrix, device: torch.device) -> Tensor:
    """Return the rows as a tensor on the device. Rows of zeros may be appended as padding."""
    count, width = rows.shape
    # Padding would not make a GPU's rounding consistent, since its kernels vary with batch size.
    multiple = row_multiple(count) if device == CPU else 1
    padding = -count % multiple if count else multiple
    # torch can use an array without copying it only if the array is contiguous and writable.
    if padding or not rows.flags.carray:
        given, rows = rows, np.zeros((count + padding, width), np.float32)
        rows[:count] = given
    tensor = torch.from_numpy(rows)
    if device == CPU:
        return tensor
    return staging_for(device).upload(tensor) if device.type == "cuda" else tensor.to(device)
