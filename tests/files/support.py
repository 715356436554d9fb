"""Reads files as the commands do, with no torch. As a program, it does so under a cap on memory."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from ringfence.files import open_file
from ringfence.files.ban_list import read_ban_list
from ringfence_core.logs import configure_logging
from ringfence_schemas.errors import RingfenceError

CAP_BYTES = 700 * 2**20
# Otherwise the allocators reserve gigabytes that they never use, and the cap counts those.
FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1"}


def outcome(path):
    """The number of rows that were read, or the message that refuses the file."""
    try:
        if path.name.startswith("bans"):
            return len(read_ban_list(path))
        file = open_file(path)
        layout = file.layout()
        return sum(map(len, file.batches(layout))) if layout else 0
    except RingfenceError as error:
        return str(error)


def capped_outcomes(paths, timeout=120):
    command = [sys.executable, __file__, *paths]
    lines = subprocess.check_output(command, env=os.environ | FRUGAL, timeout=timeout)
    return dict(map(json.loads, lines.splitlines()))


if __name__ == "__main__":
    configure_logging("error")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + CAP_BYTES, used + CAP_BYTES))
    for each in map(Path, sys.argv[1:]):
        print(json.dumps([each.name, outcome(each)]), flush=True)
