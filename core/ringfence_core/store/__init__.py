"""Model versions, on disk or in object storage."""

from ringfence_core.store.models import ModelStore

__all__ = ["ModelStore"]
