"""Puts a time limit on a blocking call. Some calls of both clients can block for ever."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def call_with_timeout(seconds: float, call: Callable[[], Result]) -> Result:
    """Run `call` on a daemon thread. After `seconds`, abandon it and raise `TimeoutError`."""
    outcome = Future[Result]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)
