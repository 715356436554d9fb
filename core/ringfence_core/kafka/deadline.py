"""Puts a time limit on a blocking call. Both clients' transaction calls can block for ever."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def call_with_timeout(seconds: float, call: Callable[[], object]) -> None:
    """Run `call` on a daemon thread. After `seconds`, abandon it and raise `TimeoutError`."""
    outcome = Future[object]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    outcome.result(seconds)
