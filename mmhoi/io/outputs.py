"""The one rule for outputs: mmhoi replaces only what it wrote itself, and never an input.

Each output leaves its kind and checksum in the cache. What stands at an output's path is then

- replaced, if it is empty, or is as mmhoi left it and of the same kind;
- renamed to ``NAME.~1~``, if there is no record of it but it begins as mmhoi's files of that kind
  do: it comes from an older release or another machine, and may have been edited since;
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

_BEGINNINGS: dict[Kind, bytes] = {
    "annotations": rb'\{"info":\{"mmhoi_format":\d+,"exif":"\w+"\},\n"categories":\[\n',
    "predictions": rb'\{"file_name": ".*?, "detector": "',
    # No metadata, then the tables of quality 92 and 4:2:0 colour; or Matplotlib's PNG.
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
    """Yield a scratch path that becomes ``path`` if the block ends well and the rule allows."""
    check_outputs([path], kind, inputs)
    final = Path(path).resolve() if Path(path).is_symlink() else Path(path)
    with atomic_path(final) as scratch:
        yield scratch
        # Asked again, because the block may have taken hours.
        if _must_be_kept(final, kind) and not filecmp.cmp(final, scratch, shallow=False):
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
        _must_be_kept(path, kind)


def remove_output(path: PathLike, kind: Kind) -> None:
    """Clear away an outdated output, if there is one, by the same rule."""
    if _must_be_kept(Path(path), kind):
        set_aside(Path(path))
    with suppress(OSError):
        _record_of(Path(path)).unlink()
    Path(path).unlink(missing_ok=True)


def record_output(path: PathLike, kind: Kind) -> None:
    """Note that mmhoi wrote this file. Only one that grows in place needs the call."""
    record = _record_of(Path(path))
    with suppress(OSError):  # Without a record the file is kept, so nothing is lost.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(f"{kind} {_checksum(Path(path))}")


def is_output(path: PathLike) -> bool:
    """Tell whether mmhoi wrote this file, and it is unchanged."""
    record = _record_of(Path(path))
    return record.is_file() and record.read_text().endswith(f" {_checksum(Path(path))}")


def _must_be_kept(path: Path, kind: Kind) -> bool:
    """Tell whether what stands at ``path`` must be set aside; raise if it must stay in place."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return False
    record = _record_of(path)
    written_kind, _, checksum = (record.read_text() if record.is_file() else "").partition(" ")
    if not checksum and path.is_file() and _looks_like(path, kind):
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


def _looks_like(path: Path, kind: Kind) -> bool:
    # Any program's videos begin alike, but ours lie under their predictions.
    if kind == "video" and not any(
        (folder / name).is_file()
        for folder in path.absolute().parents
        for name in ("predictions.jsonl", "predictions.partial.jsonl")
    ):
        return False
    with path.open("rb") as file:
        return kind in _BEGINNINGS and bool(re.match(_BEGINNINGS[kind], file.read(4096), re.DOTALL))


def set_aside(path: Path) -> None:
    """Rename a file to the first free ``NAME.~N~``, and say so."""
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    notify(f"Kept the earlier {path} as {kept.name}")


def _record_of(path: Path) -> Path:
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
