"""Notices a stalled loop or partition, and ends the process if the stall lasts."""

import os
import threading
import time

import structlog

from ringfence_core.settings import Settings
from ringfence_worker.monitoring.lag import LagMonitor

log = structlog.get_logger()

# A shorter interval ends a stalled process sooner, but gives a resumed one less time to recover.
CHECK_SECONDS = 2


class Watchdog:
    def __init__(self, settings: Settings, lag: LagMonitor) -> None:
        # A healthy batch may wait for a whole delivery timeout, and then for a rebalance.
        self.stall_seconds = (
            2 * (settings.delivery_timeout + settings.session_timeout).total_seconds()
        )
        self._exit_seconds = max(settings.give_up_after.total_seconds(), self.stall_seconds)
        self._lag = lag
        self._last_heartbeat = time.monotonic()

    def heartbeat(self) -> None:
        """The main loop calls this in every iteration."""
        self._last_heartbeat = time.monotonic()

    def stall(self) -> str | None:
        """A description of the stall, or None while the worker makes progress."""
        return self._stall_longer_than(self.stall_seconds)

    def watch(self, stopping: threading.Event) -> None:
        earlier = None
        while not stopping.wait(CHECK_SECONDS):
            stall = self._stall_longer_than(self._exit_seconds)
            # Two checks in a row must find the stall, since a process that was suspended looks
            # stalled.
            if earlier and stall:
                log.critical("giving up", cause=earlier)
                # An exception would not reach a loop that is stuck inside a call.
                os._exit(1)
            earlier = stall

    def _stall_longer_than(self, seconds: float) -> str | None:
        if time.monotonic() - self._last_heartbeat > seconds:
            return f"the loop has not turned for {seconds:.0f} seconds"
        if stuck := self._lag.stuck_partitions(seconds):
            return f"the partitions {stuck} have had lag and no progress for {seconds:.0f} seconds"
        return None
