"""Scores rows with a fitted model. This package does no I/O and no training.

This module does not import torch, so that the settings and `--help` can use it and load quickly.
"""

from typing import Literal

DEFAULT_ALERT_RATE = 0.001
DeviceName = Literal["auto", "cpu", "cuda", "mps"]
