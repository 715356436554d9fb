"""The program that `workbook` starts. It prints the largest sheet as CSV.

Its last line on standard error is the fault, or else the sheet's name if there are several.
"""

import csv
import io
import resource
import sys
from pathlib import Path

from python_calamine import CalamineWorkbook


def print_largest_sheet(path: Path, max_bytes: int) -> None:
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    sheets = [each for each in map(book.get_sheet_by_name, book.sheet_names) if each.height]
    if not sheets:
        return
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    with io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="") as output:
        writer, size = csv.writer(output), 0
        for row in sheet.iter_rows():
            if (size := size + writer.writerow(row)) > max_bytes:
                sys.exit(f"its sheet holds over {max_bytes:,} bytes of text")
    if len(sheets) > 1:
        print(sheet.name, file=sys.stderr)


def _lower(kind: int, limit: int) -> None:
    current, _ = resource.getrlimit(kind)
    if current == resource.RLIM_INFINITY or limit < current:
        resource.setrlimit(kind, (limit, limit))


if __name__ == "__main__":
    memory, seconds, text = map(int, sys.argv[2:])
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_CPU, seconds)
    # macOS refuses a cap on address space.
    if sys.platform == "linux":
        _lower(resource.RLIMIT_AS, memory)
    print_largest_sheet(Path(sys.argv[1]), text)
