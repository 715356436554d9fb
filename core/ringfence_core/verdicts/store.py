"""Keeps verdicts beside the models, so that they outlive the topics."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from os import PathLike, fspath

from ringfence_core.clock import now_ms
from ringfence_core.sample import entity_hashes
from ringfence_core.store.documents import Document, append, read
from ringfence_core.store.files import Files
from ringfence_core.verdicts.erasures import Erased, Erasure, key_of
from ringfence_schemas.messages import Verdict

FOLDER, ERASURES = "verdicts", "erasures"


class VerdictFile(Document):
    verdicts: list[Verdict]


class VerdictStore:
    def __init__(self, location: str | PathLike[str]) -> None:
        self._files = Files(fspath(location))
        self._erasures: dict[str, Erasure] = {}

    def names(self, since: int = 0) -> list[str]:
        """The files that were written from this time on, oldest first."""
        first = f"{datetime.fromtimestamp(max(since, 0) / 1000, UTC):%Y%m%d-%H%M%S}"
        return [name for name in self._files.names(FOLDER) if name >= first]

    def read(self, names: Sequence[str] | None = None) -> list[Verdict]:
        """The verdicts in these files or in all, in the order in which they were added."""
        return list(self.one_by_one(names))

    def one_by_one(self, names: Sequence[str] | None = None) -> Iterator[Verdict]:
        """Like `read`, with one file in memory at a time."""
        names = self.names() if names is None else names
        erased = self.erased() if names else Erased()
        for name in names:
            if file := read(self._files, f"{FOLDER}/{name}", VerdictFile):
                yield from erased.spared(file.verdicts)

    def add(self, verdicts: Sequence[Verdict]) -> None:
        if verdicts and (kept := self.erased().spared(verdicts)):
            append(self._files, FOLDER, VerdictFile(kept))

    def erasures(self) -> list[Erasure]:
        for name in set(self._files.names(ERASURES)) - self._erasures.keys():
            if erasure := read(self._files, f"{ERASURES}/{name}", Erasure):
                self._erasures[name] = erasure
        return list(self._erasures.values())

    def erased(self) -> Erased:
        return Erased((each.key, each.ts) for each in self.erasures())

    def erase(self, entity: str) -> int:
        """Record the erasure, and take the entity's verdicts out. Returns how many there were."""
        append(
            self._files, ERASURES, Erasure(key_of(entity), entity_hashes([entity]).item(), now_ms())
        )
        removed = 0
        # Storage has no lock, so this write may bring back what another erasure has just removed.
        while count := self._remove(entity):
            removed += count
        return removed

    def _remove(self, entity: str) -> int:
        erased, removed = self.erased(), 0
        for path in (f"{FOLDER}/{name}" for name in self.names()):
            stored = file.verdicts if (file := read(self._files, path, VerdictFile)) else []
            kept = [each for each in erased.spared(stored) if str(each.entity) != entity]
            if len(kept) < len(stored):
                self._files.write(path, VerdictFile(kept).encode())
                removed += len(stored) - len(kept)
        return removed
