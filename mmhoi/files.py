"""The cache and data folders, and atomic writes."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def cache_dir() -> Path:
    """Return the cache folder. It is never the data folder, which may be read-only."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MMHOI_CACHE") or user_cache / "mmhoi")


def file_stamp(path: PathLike) -> str:
    """Return text that changes whenever the file does, without reading it."""
    status = Path(path).stat()
    # The change time also catches copies that keep the old modification time.
    return f"{Path(path).absolute()}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that is renamed to ``path`` only if the block raises no error."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    # Some writers choose their format by the suffix, so it stays last.
    temporary = final.with_name(f".partial-{uuid.uuid4().hex[:12]}{final.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(final)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def data_root() -> Path:
    """Return the folder in which the official archives are unpacked."""
    return Path(os.environ.get("MMHOI_DATA") or "data")
