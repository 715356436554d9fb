"""Keeps verdicts beside the models, so that they outlive the topics."""

from collections.abc import Sequence
from datetime import UTC, datetime
from os import PathLike, fspath

from ringfence_core.store.documents import Document, append, read
from ringfence_core.store.files import Files
from ringfence_schemas.messages import Verdict

FOLDER = "verdicts"


class VerdictFile(Document):
    verdicts: list[Verdict]


class VerdictStore:
    def __init__(self, location: str | PathLike[str]) -> None:
        self._files = Files(fspath(location))

    def names(self, since: int = 0) -> list[str]:
        """The files that were written from this time on, oldest first."""
        first = f"{datetime.fromtimestamp(max(since, 0) / 1000, UTC):%Y%m%d-%H%M%S}"
        return [name for name in self._files.names(FOLDER) if name >= first]

    def read(self, names: Sequence[str] | None = None) -> list[Verdict]:
        """The verdicts in these files or in all, in the order in which they were added."""
        paths = (f"{FOLDER}/{name}" for name in (self.names() if names is None else names))
        files = (read(self._files, path, VerdictFile) for path in paths)
        return [verdict for file in files if file for verdict in file.verdicts]

    def add(self, verdicts: Sequence[Verdict]) -> None:
        if verdicts:
            append(self._files, FOLDER, VerdictFile(list(verdicts)))
