"""The `ringfence` command: parses arguments and settings, then runs a module of `commands`."""

import difflib
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import structlog
from dotenv import dotenv_values
from pydantic import ValidationError

from ringfence.cli.arguments import build_parser
from ringfence_core.logs import configure_logging
from ringfence_core.settings import PREFIX, Settings
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.text import printable

log = structlog.get_logger()

# The shell's conventional exit codes: 128 plus the number of SIGINT or SIGPIPE.
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(
    argv: Sequence[str] | None = None, after_imports: Callable[[], object] = lambda: None
) -> None:
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    flags = {name: options.pop(name) for name in Settings.model_fields if name in options}
    try:
        settings = _settings(flags)
        configure_logging(settings.log_level)
        # Importing only the chosen command avoids loading libraries it does not use, such as torch.
        module = import_module(f"ringfence.cli.commands.{command.replace('-', '_')}")
        after_imports()
        module.run(settings, **options)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # A reader such as `head` closed the pipe. Redirect stdout, or the flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(BROKEN_PIPE)
    except (RingfenceError, OSError) as error:
        print(f"ringfence {command}: {printable(error)}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, RingfenceError) else 1)


def _settings(flags: dict[str, Any]) -> Settings:
    known = [name.upper() for name in Settings.model_fields]
    for variable in [*os.environ, *dotenv_values(".env")]:
        name = variable.upper().removeprefix(PREFIX)
        # Reject only likely typos, because Kubernetes sets its own RINGFENCE_* variables for a
        # service named ringfence.
        if name != variable.upper() and name not in known:
            for meant in difflib.get_close_matches(name, known, n=1, cutoff=0.75):
                raise RingfenceError(f"{variable} is not a setting: is it {PREFIX}{meant}?")
    try:
        return Settings(**flags)
    except ValidationError as error:
        faults = [
            "".join(f"{PREFIX}{str(name).upper()}: " for name in fault["loc"][:1])
            + fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()
        ]
        raise RingfenceError("; ".join(faults)) from None
