"""Runs a task beside the main loop, so that scoring never waits for it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A longer wait lets a slow task finish, but delays the exit when a task hangs.
JOIN_SECONDS = 5


@contextmanager
def in_background(task: Callable[[threading.Event], None]) -> Iterator[None]:
    """The task should return once its event is set. One that hangs does not block the exit."""
    stopping = threading.Event()
    thread = threading.Thread(target=task, args=[stopping], name=task.__qualname__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(JOIN_SECONDS)
