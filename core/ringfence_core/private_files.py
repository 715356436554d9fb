"""Creates files that hold players' data, so that other users of the machine cannot read them."""

import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

DRAFT_PREFIX = ".draft-"


def open_private(path: Path, mode: str, *, group: bool = False) -> IO[Any]:
    """Open a file for writing. A new one is for its owner only, or also for its `group`."""
    permissions = 0o660 if group else 0o600
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, permissions))


def write_durably(root: Path, path: Path, content: bytes) -> None:
    """Write a file under `root`. A power cut leaves the old file or the whole new one.

    The root's group may read it if the root is set up for sharing, with the setgid bit.
    """
    root.mkdir(0o700, parents=True, exist_ok=True)
    group = bool(root.stat().st_mode & stat.S_ISGID)
    folders = [root / folder for folder in reversed(path.parents)]
    for folder in folders[1:]:
        folder.mkdir(0o770 if group else 0o700, exist_ok=True)
    draft = folders[-1] / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
    try:
        with open_private(draft, "xb", group=group) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(root / path)
    finally:
        draft.unlink(missing_ok=True)
    for folder in folders:
        _sync_folder(folder)


def close_to_others(folder: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):
        folder.chmod(folder.stat().st_mode & ~stat.S_IRWXO)


def _sync_folder(folder: Path) -> None:
    # Windows cannot open a folder, and journals its renames anyway.
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
