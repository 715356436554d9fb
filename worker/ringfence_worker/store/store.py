"""Immutable versions, and one pointer to the current one.

    current.json
    versions/<version>/manifest.json
    versions/<version>/weights.safetensors

A version's name ends in its manifest's checksum, and the manifest holds those of its other files.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from os import PathLike, fspath
from typing import Any

import safetensors.torch

from ringfence_worker.detector.detector import Detector
from ringfence_worker.store.documents import Manifest, Pointer, parse
from ringfence_worker.store.files import Files, StoreError

POINTER = "current.json"
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
VERSION_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")


class Store:
    def __init__(self, location: str | PathLike[str]) -> None:
        self.files = Files(fspath(location))
        self.name = self.files.name

    def add(self, detector: Detector, training: Mapping[str, Any]) -> str:
        """Keep a detector as a new version, without making it current."""
        contents = {WEIGHTS: safetensors.torch.save(detector.tensors())}
        checksums = {name: sha256(content).hexdigest() for name, content in contents.items()}
        now = datetime.now(UTC)
        manifest = Manifest(now, detector.blueprint, detector.alert_rate, checksums, {**training})
        # Written last: until it is there, the version does not exist.
        contents[MANIFEST] = manifest.encode()
        version = f"{now:%Y%m%d-%H%M%S}-{_short_checksum(contents[MANIFEST])}"
        for name, content in contents.items():
            self.files.write(f"versions/{version}/{name}", content)
        detector.version = version
        return version

    def promote(self, version: str) -> None:
        """Make a version current, if it loads."""
        self.load(version)
        self.files.write(POINTER, Pointer(version, datetime.now(UTC)).encode())

    def current(self) -> str | None:
        content = self.files.read(POINTER)
        return None if content is None else parse(content, Pointer, POINTER).version

    def manifest(self, version: str) -> Manifest:
        path = f"versions/{version}/{MANIFEST}"
        content = self.files.read(path) if VERSION_NAME.fullmatch(version) else None
        if content is None:
            raise StoreError(f"{self.name} has no version {version}")
        manifest = parse(content, Manifest, path)
        if not version.endswith(_short_checksum(content)):
            raise StoreError(f"{path} is damaged: its checksum does not match")
        return manifest

    def load(self, version: str | None = None) -> Detector:
        """A version's detector, on the CPU. By default the current one's."""
        version = version or self.current()
        if version is None:
            raise StoreError(f"{self.name} holds no model yet: run `ringfence train`")
        manifest = self.manifest(version)
        tensors = safetensors.torch.load(self._checked(version, manifest, WEIGHTS))
        return Detector.restore(manifest.blueprint, tensors, manifest.alert_rate, version)

    def _checked(self, version: str, manifest: Manifest, name: str) -> bytes:
        path = f"versions/{version}/{name}"
        content = self.files.read(path)
        if content is None:
            raise StoreError(f"{path} is missing from {self.name}")
        if sha256(content).hexdigest() != manifest.checksums[name]:
            raise StoreError(f"{path} is damaged: its checksum does not match")
        return content


def _short_checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:8]
