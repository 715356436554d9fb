"""Keeps a caller's choice of TF32 or bfloat16 out of our matrix products and convolutions."""

import threading
from typing import Any

import torch

_backends: Any = torch.backends
SWITCHES = (
    _backends.cuda.matmul,
    _backends.cudnn.conv,
    _backends.mkldnn.matmul,
    _backends.mkldnn.conv,
)
REDUCED = "tf32", "bf16"


class _FullPrecision:
    """torch's switches hold for the whole process, so the last thread to leave restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._changed: list[tuple[Any, str]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            for switch in SWITCHES:
                if (precision := switch.fp32_precision) in REDUCED:
                    self._changed.append((switch, precision))
                    switch.fp32_precision = "ieee"

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            while self._changed and not self._users:
                switch, precision = self._changed.pop()
                switch.fp32_precision = precision


full_precision = _FullPrecision()
