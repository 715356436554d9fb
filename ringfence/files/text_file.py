"""A file of text, which may be compressed or in another encoding, or a workbook's sheet as CSV."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ringfence.files import workbook
from ringfence.files.grid import in_chunks
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_RECORD_BYTES


@dataclass(frozen=True)
class TextFile:
    name: str
    open_bytes: Callable[[], Any]
    encoding: str = "utf-8"

    def lines(self, errors: str = "strict", longest: int = MAX_RECORD_BYTES) -> Iterator[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self.naming_faults():
            yield from self._lines(encoding, errors, longest)

    def head(self, characters: int, longest: int = MAX_RECORD_BYTES) -> list[str]:
        """The first lines, up to the one that passes so many characters."""
        return next(in_chunks(self.lines(longest=longest), len, characters), [])

    def _lines(self, encoding: str, errors: str, longest: int) -> Iterator[str]:
        with io.TextIOWrapper(self.open_bytes(), encoding, errors, "") as file:
            for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
                if len(line) > longest:
                    raise RingfenceError(
                        f"{self.name}, line {number} is over {longest:,} characters long"
                    )
                yield line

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
        lines = self._lines(encoding, "replace", MAX_RECORD_BYTES)
        # A file with a bad byte may be damaged further on too.
        row = 1
        with suppress(OSError, UnicodeError):
            row = next((n for n, line in enumerate(lines, 1) if "\ufffd" in line), 1)
        return RingfenceError(
            f"{self.name}, row {row} is not {self.encoding.upper()} text: correct it, or name the"
            " file's encoding with --encoding. A compressed file's name must end in .gz, .bz2,"
            " .lz4 or .zst"
        )


def open_text(path: Path, encoding: str | None = None) -> TextFile:
    with path.open("rb") as file:
        if file.read(4) in workbook.MAGICS:
            sheet = workbook.largest_sheet_as_csv(path)
            return TextFile(path.name, lambda: pa.BufferReader(sheet))
    try:
        "".encode(encoding := codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise RingfenceError(f"there is no text encoding {encoding!r}") from None
    return TextFile(path.name, lambda: pa.input_stream(path, compression="detect"), encoding)
