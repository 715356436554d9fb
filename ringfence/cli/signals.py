"""Waits for the signal to stop."""

import signal
import time
from collections.abc import Callable


def on_stop_signal() -> Callable[[], None]:
    """Catch SIGTERM and Ctrl-C from now on. Returns a function that waits for either."""
    caught: list[int] = []
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda number, _: caught.append(number))

    def wait() -> None:
        # A signal that reaches another thread is handled only when this one wakes.
        while not caught:
            time.sleep(0.2)

    return wait
