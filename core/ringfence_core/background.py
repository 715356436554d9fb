"""Runs tasks on threads of their own, so that the main work never waits for them."""

import threading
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


@dataclass
class Repeating:
    """A step that runs again and again, and outlasts any failure."""

    name: str
    step: Callable[[], object]
    pause_seconds: float = PAUSE_SECONDS
    fault: str | None = None
    """Why the last step failed."""

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.step()
                self.recovered()
            except Exception as error:
                if str(error) != self.fault:
                    unexpected = not isinstance(error, RingfenceError)
                    log.error(f"{self.name} failed", cause=str(error), exc_info=unexpected)
                self.fault = str(error) or repr(error)
            stopping.wait(RETRY_SECONDS if self.fault else self.pause_seconds)

    def recovered(self) -> None:
        """A step that runs for long calls this as soon as it works again."""
        if self.fault:
            log.info(f"{self.name} works again")
        self.fault = None
