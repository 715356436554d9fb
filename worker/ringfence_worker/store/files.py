"""Whole-file reads and writes under one folder or URL."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import fsspec

from ringfence_schemas.errors import RingfenceError


class StoreError(RingfenceError):
    """The store cannot be reached, or holds something damaged."""


class Files:
    def __init__(self, location: str) -> None:
        # A URL may carry a password or a token, so messages name it without them.
        url = urlsplit(location)
        host = url.netloc.rpartition("@")[2]
        self.name = f"{url.scheme}://{host}{url.path}" if url.netloc else location
        try:
            self._fs, self._root = fsspec.url_to_fs(location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise StoreError(f"cannot open the store {self.name}: {error}") from error

    def read(self, path: str) -> bytes | None:
        with self._doing("read", path), suppress(FileNotFoundError):
            return bytes(self._fs.cat_file(f"{self._root}/{path}"))
        return None

    def write(self, path: str, content: bytes) -> None:
        """Readers see the old file or the new one, never a part."""
        target = PurePosixPath(self._root, path)
        draft = target.with_name(f".{uuid.uuid4().hex}")
        with self._doing("write", path):
            self._fs.makedirs(str(target.parent), exist_ok=True)
            self._fs.pipe_file(str(draft), content)
            self._fs.mv(str(draft), str(target))

    def names(self, folder: str) -> list[str]:
        with self._doing("list", folder), suppress(FileNotFoundError):
            paths = self._fs.ls(f"{self._root}/{folder}", detail=False)
            names = (PurePosixPath(path).name for path in paths)
            return sorted(name for name in names if not name.startswith("."))
        return []

    def remove(self, path: str) -> None:
        with self._doing("remove", path), suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{path}", recursive=True)

    @contextmanager
    def _doing(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot {action} {path} in {self.name}: {error}") from error
