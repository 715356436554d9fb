"""Chooses torch's device and its number of threads."""

import torch

from ringfence_core.detector import DeviceName
from ringfence_schemas.errors import RingfenceError


def choose_device(name: DeviceName) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.get_device_module(name).is_available():
        raise RingfenceError(f"the device is set to {name}, but torch finds none: use auto or cpu")
    if name == "cuda":
        return torch.device(name, torch.cuda.current_device())
    return torch.device(name)


def limit_threads(count: int) -> None:
    """By default torch starts a thread for each host core, ignoring a container's CPU limit."""
    torch.set_num_threads(count)
