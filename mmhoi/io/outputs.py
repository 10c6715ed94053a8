"""The overwrite rule: mmhoi replaces only what it wrote itself, and never an input.

The kind and checksum of each output are recorded in the cache. An existing file is then

- replaced, if it is empty, or is unchanged since mmhoi wrote it and of the same kind;
- renamed to ``NAME.~1~``, if there is no record of it but its first bytes are those of mmhoi's
  files of that kind: it comes from an older release or another machine, and may have been edited;
- refused otherwise.
"""

import filecmp
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal

from mmhoi.errors import InputError
from mmhoi.files import PathLike, atomic_path, cache_dir
from mmhoi.notices import notify

Kind = Literal[
    "annotations", "predictions", "drawing", "video", "table", "page", "export", "scores", "model"
]

# Patterns for the first bytes of the files that mmhoi writes.
_SIGNATURES: dict[Kind, bytes] = {
    "annotations": rb'\{"info":\{"mmhoi_format":\d+,"exif":"\w+"\},\n"categories":\[\n',
    "predictions": rb'\{"file_name": ".*?, "detector": "',
    # A JPEG with no metadata, quality 92 and 4:2:0 colour; or Matplotlib's PNG.
    "drawing": rb"\xff\xd8\xff\xe0.{16}\xff\xdb\0C\0\x03\x02{5}\x03\x02{3}\x03{4}\x04\x06.{117}"
    rb"\xff\xc0.{9}\x22|\x89PNG.{37}Software\0Matplotlib",
    "video": rb".{4}ftypisom",
    "table": rb"(\xef\xbb\xbf)?file_name,(subject_track|frame,time),",
    "page": rb"<!doctype html>.*<title>[^<]*mmhoi",
    "export": rb"MATLAB 5.0 MAT-file, written by mmhoi"
    rb"|\x80\x02\].{5,6}X.{4}image_id.{4,8}X.{4}person",
}


@contextmanager
def output_path(
    path: PathLike, kind: Kind, inputs: Iterable[PathLike | None] = ()
) -> Iterator[Path]:
    """Yield a temporary path, which becomes ``path`` if the block succeeds and the rule allows."""
    check_outputs([path], kind, inputs)
    final = Path(path).resolve() if Path(path).is_symlink() else Path(path)
    with atomic_path(final) as temporary:
        yield temporary
        # Check again, because the block may have taken hours.
        if _needs_backup(final, kind) and not filecmp.cmp(final, temporary, shallow=False):
            set_aside(final)
    record_output(final, kind)


def check_outputs(
    paths: Iterable[PathLike], kind: Kind, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Raise now, before long work, the error that `output_path` would raise after it."""
    protected = {_identity(path) for path in inputs if path and Path(path).exists()}
    for path in map(Path, paths):
        if path.exists() and _identity(path) in protected:
            raise InputError(f"{path}: is an input, and would be overwritten")
        _needs_backup(path, kind)


def remove_output(path: PathLike, kind: Kind) -> None:
    """Delete an outdated output, if there is one, under the overwrite rule."""
    if _needs_backup(Path(path), kind):
        set_aside(Path(path))
    with suppress(OSError):
        _record_path(Path(path)).unlink()
    Path(path).unlink(missing_ok=True)


def record_output(path: PathLike, kind: Kind) -> None:
    """Record that mmhoi wrote this file. `output_path` does so; call it for a file appended to."""
    record = _record_path(Path(path))
    with suppress(OSError):  # Without a record the file is kept, so nothing is lost.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(f"{kind} {_checksum(Path(path))}")


def is_output(path: PathLike) -> bool:
    """Tell whether mmhoi wrote this file, and it is unchanged."""
    record = _record_path(Path(path))
    return record.is_file() and record.read_text().endswith(f" {_checksum(Path(path))}")


def _needs_backup(path: Path, kind: Kind) -> bool:
    """Tell whether the file at ``path`` must be renamed first. Raise if it must not be touched."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return False
    record = _record_path(path)
    written_kind, _, checksum = (record.read_text() if record.is_file() else "").partition(" ")
    if not checksum and path.is_file() and _has_signature(path, kind):
        return True
    if not checksum:
        problem = "exists, and mmhoi has no record of writing it"
    elif checksum != _checksum(path):
        problem = "has changed since mmhoi wrote it"
    elif written_kind != kind:
        problem = f"holds mmhoi's {written_kind}, not its {kind}"
    else:
        return False
    raise InputError(f"{path}: {problem}, so it is not overwritten. Move it, or write elsewhere")


def _has_signature(path: Path, kind: Kind) -> bool:
    # Every program's MP4 files begin alike, so also require a predictions file in a parent folder.
    if kind == "video" and not any(
        (folder / name).is_file()
        for folder in path.absolute().parents
        for name in ("predictions.jsonl", "predictions.partial.jsonl")
    ):
        return False
    with path.open("rb") as file:
        return kind in _SIGNATURES and bool(re.match(_SIGNATURES[kind], file.read(4096), re.DOTALL))


def set_aside(path: Path) -> None:
    """Rename a file to the first free ``NAME.~N~``, and say so."""
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    notify(f"Kept the earlier {path} as {kept.name}")


def _record_path(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    return cache_dir() / "outputs" / name[:2] / name[2:]


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def _identity(path: PathLike) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino
