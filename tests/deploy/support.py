"""Runs what a container would run, as a plain process."""

import os
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from tests.harness import Process

ROOT = Path(__file__).parents[2]


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def image_environment():
    return dict(re.findall(r"(RINGFENCE_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text()))


@contextmanager
def container(arguments, environment, folder):
    """The image's command and variables, but on loopback, and with `folder` for its volume."""
    variables = image_environment() | environment
    assert variables["RINGFENCE_METRICS_HOST"] == "0.0.0.0", "probes come from outside"
    variables |= {"RINGFENCE_METRICS_HOST": "127.0.0.1", "RINGFENCE_METRICS_PORT": "0"}
    variables |= {"RINGFENCE_CONSOLE_HOST": "127.0.0.1", "RINGFENCE_CONSOLE_PORT": "0"}
    variables["RINGFENCE_STORE"] = str(folder / "models")
    with mock.patch.dict(os.environ, variables):
        process = Process(arguments, folder)
    with process:
        try:
            yield process
        finally:
            process.kill()
