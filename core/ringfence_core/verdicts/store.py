"""Keeps verdicts beside the models, so that they outlive the topics."""

from collections.abc import Sequence
from os import PathLike, fspath

from ringfence_core.store.documents import Document, append, read_all
from ringfence_core.store.files import Files
from ringfence_schemas.messages import Verdict

FOLDER = "verdicts"


class VerdictFile(Document):
    verdicts: list[Verdict]


class VerdictStore:
    def __init__(self, location: str | PathLike[str]) -> None:
        self._files = Files(fspath(location))

    def read(self) -> list[Verdict]:
        """Every stored verdict, in the order in which they were added."""
        files = read_all(self._files, FOLDER, VerdictFile)
        return [verdict for file in files for verdict in file.verdicts]

    def add(self, verdicts: Sequence[Verdict]) -> None:
        if verdicts:
            append(self._files, FOLDER, VerdictFile(list(verdicts)))
