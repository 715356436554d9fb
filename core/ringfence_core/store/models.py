"""Immutable versions, and one pointer to the current one. docs/models.md has the layout.

A version's name ends in its manifest's checksum, and the manifest holds the other files' checksums.
Nothing is edited in place, so neither a killed writer nor concurrent writers can damage the store.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from os import PathLike, fspath
from typing import TYPE_CHECKING

import safetensors.numpy

from ringfence_core.sample import Sample
from ringfence_core.store.documents import (
    SOUNDNESS,
    Manifest,
    Pointer,
    Promoter,
    Refit,
    Training,
    Trial,
    append,
    parse,
    read,
    read_all,
)
from ringfence_core.store.files import Files, StoreError
from ringfence_core.store.migrations import migrate, migrated_reference, presumably_seen
from ringfence_core.store.seen import Seen
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.layout import Layout

if TYPE_CHECKING:
    from ringfence_core.detector.model import Model

POINTER = "current.json"
SHADOW = "shadow.json"
LAST_REFIT = "last-refit.json"
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
REFERENCE = "reference.safetensors"
SEEN = "seen.safetensors"
VERSION_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")


class ModelStore:
    def __init__(self, location: str | PathLike[str]) -> None:
        self._files = Files(fspath(location))
        self._verdicts = VerdictStore(location)
        self.name = self._files.name

    def add(self, model: "Model", training: Training) -> str:
        """Store a model as a new version, without making it current."""
        contents = {WEIGHTS: safetensors.numpy.save(model.arrays())}
        contents[SEEN] = safetensors.numpy.save(vars(model.seen))
        if model.reference is not None:
            contents[REFERENCE] = safetensors.numpy.save(vars(model.reference))
        checksums = {name: sha256(content).hexdigest() for name, content in contents.items()}
        now = datetime.now(UTC)
        manifest = Manifest(
            now, training, model.alert_rate, checksums, model.blueprint, model.calibration.size
        )
        # The manifest is written last, because a version exists only once it has one.
        contents[MANIFEST] = manifest.encode()
        version = f"{now:%Y%m%d-%H%M%S}-{_short_checksum(contents[MANIFEST])}"
        self._files.tidy()
        try:
            for name, content in contents.items():
                self._files.write(f"versions/{version}/{name}", content)
        except StoreError:
            with suppress(StoreError):
                self.remove(version)
            raise
        model.version = version
        return version

    def promote(self, version: str, by: Promoter = "hand") -> None:
        """Make a version current, unless it is damaged or failed the soundness check."""
        self.load(version)
        for check in self.manifest(version).training.failures:
            if check.name == SOUNDNESS:
                raise StoreError(f"{version} can never serve: {check.finding}")
        pointer = Pointer(version, datetime.now(UTC), by)
        # The history is written first, so that pruning knows of every version that served.
        append(self._files, "history", pointer)
        self._files.write(POINTER, pointer.encode())
        with suppress(StoreError):
            if (trial := self.trial()) and trial.version == version:
                self.end_trial()

    def promote_refit(self, version: str, history: list[Pointer]) -> bool:
        """Promote the trainer's version, unless there was a promotion since `history` was read.

        Storage has no lock, so a person may roll back between the check and the write. Every
        promotion writes its history entry first. So this reads the history again after the write,
        and restores any person's promotion that it finds.
        """
        if self.history() != history:
            return False
        self.promote(version, by="trainer")
        by_people = [e for e in self.history() if e not in history and e.by != "trainer"]
        if by_people:
            self.promote(by_people[-1].version, by_people[-1].by)
        return not by_people

    def start_trial(self, version: str) -> None:
        """Have the workers score with this version too, as a shadow."""
        self.load(version)
        if not self.current():
            raise StoreError(
                f"no version is current, so there is nothing to compare: promote {version}"
            )
        if (trial := self.trial()) and trial.version == version:
            return
        if version == self.current():
            raise StoreError(f"{version} is the current version, so there is nothing to compare")
        self._files.write(SHADOW, Trial(version, datetime.now(UTC)).encode())

    def end_trial(self) -> None:
        self._files.remove(SHADOW)

    def trial(self) -> Trial | None:
        return read(self._files, SHADOW, Trial)

    def remove(self, version: str) -> None:
        self._files.remove(f"versions/{version}/{MANIFEST}")
        self._files.remove(f"versions/{version}")

    def pointer(self) -> Pointer | None:
        return read(self._files, POINTER, Pointer)

    def current(self) -> str | None:
        pointer = self.pointer()
        return pointer.version if pointer else None

    def layout(self) -> Layout | None:
        """The current version's features."""
        version = self.current()
        return self.manifest(version).blueprint.layout if version else None

    def history(self) -> list[Pointer]:
        """Every promotion, oldest first."""
        return read_all(self._files, "history", Pointer)

    def versions(self) -> list[str]:
        """The names of all versions, including any that a killed trainer left unfinished."""
        return [name for name in self._files.names("versions") if VERSION_NAME.fullmatch(name)]

    def manifest(self, version: str) -> Manifest:
        path = f"versions/{version}/{MANIFEST}"
        content = self._files.read(path) if VERSION_NAME.fullmatch(version) else None
        if content is None:
            raise StoreError(f"{self.name} has no version {version}")
        manifest = parse(content, Manifest, path)
        if not version.endswith(_short_checksum(content)):
            raise StoreError(f"{path} is damaged: its checksum does not match")
        return manifest

    def load(self, version: str | None = None) -> "Model":
        """A version's model, on the CPU. By default the current one's."""
        # torch takes seconds to import, and many users of a store need no model.
        from ringfence_core.detector.model import Model

        version = version or self.current()
        if version is None:
            raise StoreError(f"{self.name} holds no model yet: run `ringfence train [--from FILE]`")
        manifest = self.manifest(version)
        arrays = safetensors.numpy.load(self._checked(version, manifest, WEIGHTS))
        migrate(manifest, arrays)
        return Model.restore(
            manifest.blueprint, arrays, manifest.calibration_size, manifest.alert_rate, version
        )

    def reference(self, version: str) -> Sample | None:
        """A version's sample of normal events. Workers have no use for it."""
        manifest = self.manifest(version)
        if REFERENCE not in manifest.checksums:
            return None
        arrays = safetensors.numpy.load(self._checked(version, manifest, REFERENCE))
        return migrated_reference(manifest, arrays)

    def seen(self, version: str) -> Seen:
        """The labels that a version was trained with. Workers have no use for them."""
        manifest = self.manifest(version)
        if SEEN not in manifest.checksums:
            return presumably_seen(manifest, self._verdicts.read())
        return Seen(**safetensors.numpy.load(self._checked(version, manifest, SEEN)))

    def last_refit(self) -> Refit | None:
        return read(self._files, LAST_REFIT, Refit)

    def record_refit(self, refit: Refit) -> None:
        try:
            self._files.write(LAST_REFIT, refit.encode())
        except StoreError:
            # On a full disk, removing the old file makes room. If the write fails again, at least
            # the old outcome is not mistaken for this one.
            self._files.remove(LAST_REFIT)
            self._files.write(LAST_REFIT, refit.encode())

    def _checked(self, version: str, manifest: Manifest, name: str) -> bytes:
        path = f"versions/{version}/{name}"
        content = self._files.read(path)
        if content is None:
            raise StoreError(f"{path} is missing from {self.name}")
        if sha256(content).hexdigest() != manifest.checksums[name]:
            raise StoreError(f"{path} is damaged: its checksum does not match")
        return content


def _short_checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:8]
