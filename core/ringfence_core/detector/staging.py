"""Copies rows to a CUDA device while the device computes on earlier rows."""

import threading
from functools import cache
from itertools import cycle

import torch
from torch import Tensor

# Each buffer's size. Larger buffers spread kernel launches over more rows, but pin more memory.
STAGED_VALUES = 2**24


class Staging:
    """Alternates two pinned buffers: the host fills one while the other is being uploaded."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        buffers = [torch.empty(STAGED_VALUES, pin_memory=True) for _ in range(2)]
        self._buffers = cycle([(buffer, torch.cuda.Event()) for buffer in buffers])
        # Two threads may upload at once, because a new model is warmed up in the background.
        self._lock = threading.Lock()

    def upload(self, rows: Tensor) -> Tensor:
        """Start the upload without waiting for it. Later work on the device waits for the rows."""
        compute_stream = torch.cuda.current_stream(self._device)
        with self._lock:
            buffer, uploaded = next(self._buffers)
            uploaded.synchronize()
            staged = buffer[: rows.numel()].view_as(rows).copy_(rows)
            with torch.cuda.stream(self._stream):
                on_device = staged.to(self._device, non_blocking=True)
            uploaded.record(self._stream)
            compute_stream.wait_event(uploaded)
        on_device.record_stream(compute_stream)
        return on_device


@cache
def staging_for(device: torch.device) -> Staging:
    return Staging(device)
