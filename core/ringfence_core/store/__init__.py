"""Model versions, on disk or in object storage."""

from ringfence_core.store.store import Store

__all__ = ["Store"]
