"""The cache and data folders, atomic writes, and locks."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from filelock import BaseFileLock, FileLock

PathLike = str | os.PathLike[str]

_SCRATCH = re.compile(r"\.partial-[0-9a-f]{12}(?=\.|$)")


def cache_dir() -> Path:
    """Return the cache folder. It is never the data folder, which may be read-only."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MMHOI_CACHE") or user_cache / "mmhoi")


def file_stamp(path: PathLike) -> str:
    """Return text that changes whenever the file does, without reading it."""
    status = Path(path).stat()
    # The change time also catches copies that keep the old modification time.
    return f"{Path(path).absolute()}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def checksum_of(path: Path) -> str:
    """Return a file's SHA-256."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that is renamed to ``path`` only if the block raises no error."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Some writers choose their format by the suffix, so it stays last.
        with scratch_path(final.parent, final.suffix) as temporary:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(final)
    except OSError as error:
        if error.errno and (error.filename is None or _SCRATCH.search(str(error.filename))):
            error.filename = str(final)
        raise


@contextmanager
def scratch_path(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a hidden name for a file or a folder, and delete what it names after the block.

    A lock beside it tells `remove_leftovers` that it is in use.
    """
    stem = folder / f".partial-{uuid.uuid4().hex[:12]}"
    path = stem.with_name(stem.name + suffix)
    try:
        with shared_lock(stem.with_suffix(".lock")):
            try:
                yield path
            finally:
                _remove(path)
    finally:
        stem.with_suffix(".lock").unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the scratch files that a killed process has left in a folder."""
    for path in list(folder.glob(".partial-*")):
        if name := _SCRATCH.match(path.name):
            lock = folder / f"{name[0]}.lock"
            with suppress(OSError):  # It is in use, or not ours to delete.
                with shared_lock(lock).acquire(timeout=0):
                    if path != lock:
                        _remove(path)
                lock.unlink(missing_ok=True)


def shared_lock(path: Path) -> BaseFileLock:
    """Return a lock that any thread may release and any user take, such as a container's root."""
    return FileLock(path, mode=0o666, thread_local=False)


def open_to_append(path: Path) -> FileIO:
    """Open a file unbuffered. One that another user owns is first replaced by a copy."""
    if path.is_file() and not os.access(path, os.W_OK):
        with atomic_path(path) as copy:
            shutil.copyfile(path, copy)
    return path.open("ab", buffering=0)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def data_root() -> Path:
    """Return the folder in which the official archives are unpacked."""
    return Path(os.environ.get("MMHOI_DATA") or "data")
