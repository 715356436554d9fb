import torch

from ringfence_schemas.errors import RingfenceError
from ringfence_worker.detector import DeviceName


def choose_device(name: DeviceName) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not torch.get_device_module(name).is_available():
        raise RingfenceError(f"the device is set to {name}, but torch finds none: use auto or cpu")
    return torch.device(name)
