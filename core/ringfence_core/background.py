"""Runs tasks on threads of their own, so that the main work never waits for them."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog

from ringfence_schemas.errors import RingfenceError

log = structlog.get_logger()

# A longer wait lets a slow task finish, but delays the exit when a task hangs.
JOIN_SECONDS = 5
# A repeating task pauses this long after a step, and after a failure. Shorter pauses react sooner,
# and ask more of whatever the step reads.
PAUSE_SECONDS, RETRY_SECONDS = 0.2, 2


@contextmanager
def in_background(*tasks: Callable[[threading.Event], None]) -> Iterator[None]:
    """A task should return once its event is set. One that hangs does not block the exit."""
    stopping = threading.Event()
    threads = [threading.Thread(target=task, args=[stopping], daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        deadline = time.monotonic() + JOIN_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())


@dataclass
class Repeating:
    """A step that runs again and again, and outlasts any failure."""

    name: str
    step: Callable[[], object]
    pause_seconds: float = PAUSE_SECONDS
    is_heavy: bool = False
    """Whether it should leave the CPU to other threads, such as those that answer people."""
    fault: Exception | None = None
    """Why the last step failed."""

    def run(self, stopping: threading.Event) -> None:
        # Elsewhere this would slow down the whole process.
        if self.is_heavy and sys.platform == "linux":
            os.nice(10)
        while not stopping.is_set():
            try:
                self.step()
                self.recovered()
            except Exception as error:
                if not self.fault or str(error) != str(self.fault):
                    unexpected = not isinstance(error, RingfenceError)
                    log.error(f"{self.name} failed", cause=str(error), exc_info=unexpected)
                self.fault = error.with_traceback(None)
            stopping.wait(RETRY_SECONDS if self.fault else self.pause_seconds)

    def recovered(self) -> None:
        """A step that runs for long calls this as soon as it works again."""
        if self.fault:
            log.info(f"{self.name} works again")
        self.fault = None
