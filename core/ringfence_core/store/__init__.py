"""Model versions, on disk or in object storage."""

from ringfence_core.store.models import Store

__all__ = ["Store"]
