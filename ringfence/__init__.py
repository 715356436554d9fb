"""Anomaly detection on event streams, with an autoencoder and Deep SVDD."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ringfence.api import Detector, Scores, fit, load
    from ringfence.triaging import triage
    from ringfence_schemas.errors import RingfenceError

__all__ = ["Detector", "RingfenceError", "Scores", "fit", "load", "triage"]


def __getattr__(name: str) -> object:
    # torch takes seconds to import, and most commands have no use for it.
    modules = {"triage": "ringfence.triaging", "RingfenceError": "ringfence_schemas.errors"}
    if name in __all__:
        return getattr(import_module(modules.get(name, "ringfence.api")), name)
    raise AttributeError(f"module 'ringfence' has no attribute {name!r}")
