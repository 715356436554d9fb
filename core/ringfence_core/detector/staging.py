"""Copies to a CUDA device that overlap with its work."""

import threading
from functools import cache
from itertools import cycle

import torch
from torch import Tensor

# Enough that a slice's copy takes longer than launching its kernels.
STAGED_VALUES = 2**24


class Staging:
    """Two pinned buffers in turn: the host fills one while the other is on its way."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        buffers = [torch.empty(STAGED_VALUES, pin_memory=True) for _ in range(2)]
        self._turns = cycle([(buffer, torch.cuda.Event()) for buffer in buffers])
        # A new model is warmed up on another thread.
        self._lock = threading.Lock()

    def upload(self, rows: Tensor) -> Tensor:
        """Returns at once. Work queued after this waits on the device for the rows to arrive."""
        working = torch.cuda.current_stream(self._device)
        with self._lock:
            buffer, arrived = next(self._turns)
            arrived.synchronize()
            staged = buffer[: rows.numel()].view_as(rows).copy_(rows)
            with torch.cuda.stream(self._stream):
                on_device = staged.to(self._device, non_blocking=True)
            arrived.record(self._stream)
            working.wait_event(arrived)
        on_device.record_stream(working)
        return on_device


@cache
def staging_for(device: torch.device) -> Staging:
    return Staging(device)
