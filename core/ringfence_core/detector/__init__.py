"""Rows in, scores out. No I/O and no optimiser.

This module stays free of torch, so that settings and `--help` can import it.
"""

from typing import Literal

DEFAULT_ALERT_RATE = 0.001
DeviceName = Literal["auto", "cpu", "cuda", "mps"]
