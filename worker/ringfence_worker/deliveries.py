"""Runs the steps that must wait for the broker's confirmation, so that the caller need not wait."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from ringfence_core.kafka import KafkaError

Steps = Iterator[None]
"""A generator that yields wherever all that has been sent must be confirmed before it goes on."""


class Deliveries:
    """Deliveries go on in the order in which they started. After a failure, none goes on."""

    def __init__(self, confirm: Callable[[], None]) -> None:
        self._confirm = confirm
        self._waiting: list[Steps] = []
        self._failure: KafkaError | None = None

    def __bool__(self) -> bool:
        return bool(self._waiting or self._failure)

    def start(self, steps: Steps) -> None:
        """Run a delivery up to its next wait."""
        with suppress(StopIteration):
            next(steps)
            self._waiting.append(steps)

    def advance(self) -> None:
        """Wait for one confirmation, and take each delivery one step further."""
        if self._failure:
            raise self._failure
        waiting, self._waiting = self._waiting, []
        try:
            if waiting:
                self._confirm()
            for steps in waiting:
                self.start(steps)
        except KafkaError as error:
            self._failure = error
            raise

    def finish(self) -> None:
        while self:
            self.advance()

    def abandon(self) -> None:
        self._waiting.clear()
