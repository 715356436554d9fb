"""A file of text, which may be compressed or in another encoding, or a workbook's sheet as CSV."""

import codecs
import csv
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import structlog
from python_calamine import CalamineError, CalamineWorkbook

from ringfence_schemas.errors import RingfenceError

log = structlog.get_logger()

# The start of a zip file, which .xlsx and .ods are, and of an .xls file.
WORKBOOK_MAGICS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class TextFile:
    name: str
    open_bytes: Callable[[], Any]
    encoding: str = "utf-8"

    def lines(self, max_bytes: int = -1) -> list[str]:
        with self.opened() as file:
            return file.readlines(max_bytes)

    @contextmanager
    def opened(self, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with (
            self.naming_faults(),
            io.TextIOWrapper(self.open_bytes(), encoding, errors, "") as file,
        ):
            yield file

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.bad_byte() from None
        except OSError as error:
            raise RingfenceError(f"{self.name} cannot be read: {error}") from None

    def bad_byte(self) -> RingfenceError:
        encoding = self.encoding.replace("utf-16", "utf-16-le").replace("-le-", "-")
        with io.TextIOWrapper(self.open_bytes(), encoding, "replace") as file:
            row = next((n for n, line in enumerate(file, 1) if "\ufffd" in line), 1)
        return RingfenceError(
            f"{self.name}, row {row} is not {self.encoding.upper()} text: correct it, or name the"
            " file's encoding with --encoding. A compressed file's name must end in .gz, .bz2,"
            " .lz4 or .zst"
        )


def open_text(path: Path, encoding: str | None = None) -> TextFile:
    with path.open("rb") as file:
        if file.read(4) in WORKBOOK_MAGICS:
            sheet = _largest_sheet_as_csv(path)
            return TextFile(path.name, lambda: io.BytesIO(sheet))
    try:
        "".encode(encoding := codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise RingfenceError(f"there is no text encoding {encoding!r}") from None
    return TextFile(path.name, lambda: pa.input_stream(path, compression="detect"), encoding)


def _largest_sheet_as_csv(path: Path) -> bytes:
    """As CSV, a sheet gets the same search for its header, and the same reading of its cells."""
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [each for each in map(book.get_sheet_by_name, book.sheet_names) if each.height]
        sheets.sort(key=lambda sheet: -sheet.height * sheet.width)
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
    except CalamineError as error:
        raise RingfenceError(
            f"{path.name} is not a readable workbook. If it is an archive, unpack it ({error})"
        ) from None
    if len(sheets) > 1:
        log.warning("only the largest sheet is read", file=path.name, sheet=sheets[0].name)
    text = io.StringIO()
    csv.writer(text).writerows(row[(sheets[0].start or (0, 0))[1] :] for row in rows)
    return text.getvalue().encode()
