"""Running a network over a matrix of any height, on any device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ringfence_schemas.batch import Matrix
from ringfence_worker.detector.staging import STAGED_VALUES, staging_for

Network = Callable[[Tensor], Tensor]

# Kernels treat leftover rows with other instructions, which round differently. Whole groups of
# rows make a row's score the same wherever in whatever batch it stands.
ROW_GROUP = 16
# A slice's activations should stay in the CPU's cache. A GPU wants all the rows it can get.
CPU_SLICE_ROWS, CPU_SLICE_VALUES = 1024, 2**17
GPU_SLICE_ROWS = 2**16


def run_in_slices(network: Network, rows: Matrix, device: torch.device) -> Matrix:
    """Only the outputs come back from the device, once, at the end."""
    count, width = rows.shape
    if device.type == "cpu":
        step = min(CPU_SLICE_ROWS, CPU_SLICE_VALUES // width)
    else:
        step = min(GPU_SLICE_ROWS, STAGED_VALUES // width)
    step = max(step - step % ROW_GROUP, ROW_GROUP)
    with torch.no_grad():
        outputs = [_run(network, rows[at : at + step], device) for at in range(0, count or 1, step)]
    return (torch.cat(outputs) if len(outputs) > 1 else outputs[0]).cpu().numpy()


def _run(network: Network, rows: Matrix, device: torch.device) -> Tensor:
    try:
        return network(_upload(rows, device))[: len(rows)]
    except torch.OutOfMemoryError:
        if len(rows) <= ROW_GROUP:
            raise
    # Outside the handler, whose traceback would keep the failed attempt's memory.
    return torch.cat([_run(network, half, device) for half in np.array_split(rows, 2)])


def _upload(rows: Matrix, device: torch.device) -> Tensor:
    if spare := -len(rows) % ROW_GROUP if len(rows) else ROW_GROUP:
        rows = np.concatenate([rows, np.zeros((spare, rows.shape[1]), np.float32)])
    tensor = torch.from_numpy(np.require(rows, np.float32, ["C", "W"]))
    return staging_for(device).upload(tensor) if device.type == "cuda" else tensor.to(device)
