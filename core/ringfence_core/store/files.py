"""Whole-file reads and writes under one folder or URL."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ringfence_core.private_files import DRAFT_PREFIX, close_to_others, write_durably
from ringfence_schemas.errors import RingfenceError

# With the defaults, a server that has gone silent blocks one read for many minutes.
S3_TIMEOUTS = {
    "connect_timeout": 5,
    "read_timeout": 5,
    "retries": {"mode": "standard", "total_max_attempts": 3},
}
# A partial file is deleted at this age. Less frees space sooner, but could hit a slow writer's
# file.
STALE_DRAFT_SECONDS = 3600
SUBFOLDERS = ("erasures", "history", "verdicts", "versions")


class StoreError(RingfenceError):
    """The store cannot be reached, or holds something damaged."""


class Files:
    def __init__(self, location: str) -> None:
        # A URL may carry a password or a token, so messages name it without them.
        url = urlsplit(location)
        host = url.netloc.rpartition("@")[2]
        self.name = f"{url.scheme}://{host}{url.path}" if url.netloc else location
        on_s3 = url.scheme in ("s3", "s3a")
        if on_s3 and (not host or host != url.netloc):
            raise StoreError("write s3://BUCKET/PREFIX, with credentials in the AWS_* variables")
        try:
            self._fs, self._root = (_open_s3 if on_s3 else _open)(location)
        except (ImportError, ValueError) as error:
            raise StoreError(f"cannot open the store {self.name}: {error}") from error

    def read(self, path: str) -> bytes | None:
        with self._translate_errors("read", path), _unless_absent():
            return bytes(self._fs.cat_file(f"{self._root}/{path}"))
        return None

    def write(self, path: str, content: bytes) -> None:
        """Readers see the old file or the new one, never a part."""
        with self._translate_errors("write", path):
            if isinstance(self._fs, LocalFileSystem):
                write_durably(Path(self._root), Path(path), content)
            else:
                # In object storage, an object appears whole.
                self._fs.pipe_file(f"{self._root}/{path}", content)

    def tidy(self) -> None:
        """Close a folder store's subfolders to other users, and delete killed writers' drafts."""
        if not isinstance(self._fs, LocalFileSystem):
            return
        root, pattern = Path(self._root), f"{DRAFT_PREFIX}*"
        drafts = list(root.glob(pattern))
        for name in SUBFOLDERS:
            close_to_others(root / name)
            drafts += (root / name).rglob(pattern)
        for draft in drafts:
            with suppress(OSError):
                if draft.stat().st_mtime < time.time() - STALE_DRAFT_SECONDS:
                    draft.unlink()

    def names(self, folder: str) -> list[str]:
        with self._translate_errors("list", folder), _unless_absent():
            paths = self._fs.ls(f"{self._root}/{folder}", detail=False)
            names = (PurePosixPath(path).name for path in paths)
            return sorted(name for name in names if not name.startswith("."))
        return []

    def remove(self, path: str) -> None:
        with self._translate_errors("remove", path), _unless_absent():
            self._fs.rm(f"{self._root}/{path}", recursive=True)

    @contextmanager
    def _translate_errors(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        # Each kind of storage has errors of its own, and few of them are OSErrors.
        except Exception as error:
            raise StoreError(f"cannot {action} {path} in {self.name}: {error}") from error


def _open(location: str, **options: object) -> tuple[Any, str]:
    filesystem, root = fsspec.url_to_fs(location, use_listings_cache=False, **options)
    return filesystem, root


def _open_s3(location: str) -> tuple[Any, str]:
    if not find_spec("s3fs"):
        raise RingfenceError.missing_extra("a store on S3", "s3")
    # Concurrent reads would cost each poll a second request, for the object's size.
    filesystem, root = _open(location, config_kwargs=S3_TIMEOUTS, max_concurrency=1)
    # s3fs would multiply botocore's attempts by its own.
    filesystem.retries = 1
    return filesystem, root


@contextmanager
def _unless_absent() -> Iterator[None]:
    """Ignore a missing file, but raise for a missing bucket."""
    try:
        yield
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error.__cause__):
            raise
