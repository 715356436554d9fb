"""Reads a workbook's largest sheet as CSV, so that it gets the same search for its header.

Calamine makes room for every cell between a sheet's corners, and aborts if it cannot. So it runs
in a process of its own, under limits.
"""

import subprocess
import sys
from pathlib import Path

import structlog

from ringfence_schemas.errors import RingfenceError

log = structlog.get_logger()

# The start of a zip file, which .xlsx and .ods are, and of an .xls file.
MAGICS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A cell takes 32 bytes or more, and a sheet has up to a million rows.
MAX_MEMORY_BYTES = 2**32
MAX_SECONDS = 300
MAX_TEXT_BYTES = 2**29


def largest_sheet_as_csv(path: Path) -> bytes:
    # Run by its path, the program does not import this package, which is slow to load.
    program = Path(__file__).with_name("workbook_process.py")
    limits = map(str, (MAX_MEMORY_BYTES, MAX_SECONDS, MAX_TEXT_BYTES))
    done = subprocess.run([sys.executable, "-P", program, path, *limits], capture_output=True)
    note = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if done.returncode < 0 or note == "MemoryError":
        raise RingfenceError(
            f"{path.name} takes over {MAX_MEMORY_BYTES // 2**30} GiB of memory or {MAX_SECONDS}"
            " seconds to read: delete any stray cell far from the table, or save it as CSV"
        )
    if done.returncode:
        raise RingfenceError(
            f"{path.name} is not a readable workbook. If it is an archive, unpack it"
            f" ({note.removeprefix('python_calamine.CalamineError: ')})"
        )
    if note:
        log.warning("only the largest sheet is read", file=path.name, sheet=note)
    return done.stdout
