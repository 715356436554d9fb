"""A time limit for calls that have none: each client's transactions can wait for ever."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def within(seconds: float, call: Callable[[], object]) -> None:
    """Raise `TimeoutError` if the call takes longer. It is left to its daemon thread."""
    outcome = Future[object]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    outcome.result(seconds)
