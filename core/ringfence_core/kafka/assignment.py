"""Passes a consumer's rebalances on to the state that is kept for each partition."""

import threading
from collections import deque
from collections.abc import Callable, Sequence, Set

from ringfence_core.kafka.interface import RebalanceListener


class Assignment:
    """A client may report a rebalance on any thread, so changes queue until `apply_changes`."""

    def __init__(
        self,
        listeners: Sequence[RebalanceListener],
        before_revoke: Callable[[], None] = lambda: None,
    ) -> None:
        """`before_revoke` is called only if a rebalance is reported on this thread."""
        self._listeners = listeners
        self._before_revoke, self._thread = before_revoke, threading.current_thread()
        self._partitions: set[int] = set()
        self.has_joined = False
        self._changes: deque[tuple[Callable[[Set[int]], None], Set[int]]] = deque()

    def on_assign(self, partitions: Set[int]) -> None:
        self._changes.append((self._assign, partitions))

    def on_revoke(self, partitions: Set[int]) -> None:
        if threading.current_thread() is self._thread:
            self._before_revoke()
        self._changes.append((self._revoke, partitions))

    def apply_changes(self) -> bool:
        """Tell the listeners of each rebalance since the last call. Returns whether any came."""
        rebalanced = bool(self._changes)
        while rebalanced and self._changes:
            apply, partitions = self._changes.popleft()
            apply(partitions)
        return rebalanced

    def release(self) -> None:
        """Revoke every partition, because the consumer has closed."""
        self._revoke(set(self._partitions))

    def _assign(self, partitions: Set[int]) -> None:
        self._partitions |= partitions
        self.has_joined = True
        for listener in self._listeners:
            listener.on_assign(partitions)

    def _revoke(self, partitions: Set[int]) -> None:
        self._partitions -= partitions
        for listener in self._listeners:
            listener.on_revoke(partitions)
