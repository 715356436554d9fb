"""The `ringfence` program. It answers signals before it imports anything slow."""

import os
import signal


def main() -> None:
    # A container's first process ignores any signal that has no handler.
    signal.signal(signal.SIGTERM, _exit_at_once)
    # An exception in the middle of an import would print a traceback, or be swallowed.
    on_interrupt = signal.signal(signal.SIGINT, _exit_at_once)
    from ringfence import cli

    cli.main(after_imports=lambda: signal.signal(signal.SIGINT, on_interrupt))


def _exit_at_once(signal_number: int, _: object) -> None:
    os._exit(128 + signal_number)


if __name__ == "__main__":
    main()
