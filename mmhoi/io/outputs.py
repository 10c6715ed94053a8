"""The overwrite rule: mmhoi replaces only what it wrote itself and can make again, never an input.

The kind and checksum of each output are recorded in its folder. An existing file is then

- replaced, if it is empty, or is unchanged since mmhoi wrote it and of the same kind;
- renamed to ``NAME.~1~``, if it came from a camera or a stream; or if there is no record of it but
  its first bytes are those of mmhoi's files of that kind, so that it may have been edited;
- refused otherwise.
"""

import filecmp
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal

from filelock import Timeout

from mmhoi.errors import InputError
from mmhoi.files import PathLike, atomic_path, checksum_of, remove_leftovers, shared_lock
from mmhoi.io.records import (
    GROWING,
    RECORD,
    Entry,
    add_entry,
    cached_entries_of,
    entries_of,
    tidy_records,
)
from mmhoi.notices import notify

Kind = Literal[
    "annotations",
    "predictions",
    "drawing",
    "video",
    "table",
    "page",
    "export",
    "scores",
    "model",
    "hits",
]

LOCK = ".mmhoi-lock"
BOOKKEEPING = (RECORD, LOCK)
_PREDICTION_FILES = ("predictions.jsonl", "predictions.partial.jsonl")

# Patterns for the first bytes of the files that mmhoi writes.
_SIGNATURES: dict[Kind, bytes] = {
    "annotations": rb'\{"info":\{"mmhoi_format":\d+,"exif":"\w+"\},\n"categories":\[\n',
    "predictions": rb'\{"file_name": ".*?, "detector": "',
    "hits": rb'\{"file_name": ".*?, "path": "',
    # A JPEG with no metadata, quality 92 and 4:2:0 colour; or Matplotlib's PNG.
    "drawing": rb"\xff\xd8\xff\xe0.{16}\xff\xdb\0C\0\x03\x02{5}\x03\x02{3}\x03{4}\x04\x06.{117}"
    rb"\xff\xc0.{9}\x22|\x89PNG.{37}Software\0Matplotlib",
    "video": rb".{4}ftypisom",
    "table": rb"(\xef\xbb\xbf)?file_name,(subject_track|frame,time),|model,(metric,seeds|seed),"
    rb"|(\\begin\{table\}\n\\centering\n\\caption\{)?(One seed|Mean \S+ standard deviation over)",
    "page": rb"<!doctype html>.*<title>[^<]*mmhoi",
    "export": rb"MATLAB 5.0 MAT-file, written by mmhoi"
    rb"|\x80\x02\].{5,6}X.{4}image_id.{4,8}X.{4}person"
    rb'|\[\n\{"data": \{"image": "[^"]*", "mmhoi_name"|<View>\n  <Relations'
    rb"|<\?xml[^>]*>\n<annotations>\n  <version>1.1</version>\n  <image "
    rb'|\[\n\{"name": "[^"]*", "type": "any", "attributes"',
    "scores": rb'\{"scores": \{|\{\n "\w+": ',
    "model": rb'\{"mmhoi_export": |\x08.\x12\x07pytorch',
}


@contextmanager
def holding(folder: PathLike) -> Iterator[None]:
    """Keep other runs out of a folder. The system drops the lock if this process is killed."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder to write into")
    folder.mkdir(parents=True, exist_ok=True)
    lock = shared_lock(folder / LOCK)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    # A run that was just ending may have deleted the file between our opening and locking it.
    if not (lock.is_locked and (folder / LOCK).exists()):
        lock.release()
        raise InputError(
            f"{folder}: another run is writing into it. Wait for its end, or choose another folder"
        )
    try:
        remove_leftovers(folder)
        yield
    finally:
        with suppress(OSError):  # An untidy record is as valid, and an unlocked file does no harm.
            tidy_records(folder)
            (folder / LOCK).unlink()
        lock.release()


@contextmanager
def output_path(
    path: PathLike, kind: Kind, inputs: Iterable[PathLike | None] = (), irreplaceable: bool = False
) -> Iterator[Path]:
    """Yield a temporary path, which becomes ``path`` if the block succeeds and the rule allows."""
    _refuse_overwrites([Path(path)], kind, inputs)
    final = _target(path)
    with atomic_path(final) as temporary:
        yield temporary
        _make_room(temporary, final, kind, irreplaceable)


def move_output(file: Path, path: Path, kind: Kind, irreplaceable: bool = False) -> None:
    """Rename a finished file to ``path``, if the rule allows. Otherwise it stays where it is."""
    _make_room(file, _target(path), kind, irreplaceable)
    file.replace(_target(path))


def check_outputs(
    paths: Iterable[PathLike], kind: Kind, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Before long work: raise the error that `output_path` would, and clear up after a kill."""
    files = list(map(Path, paths))
    _refuse_overwrites(files, kind, inputs)
    for folder in {file.parent for file in files}:
        remove_leftovers(folder)


def remove_output(path: PathLike, kind: Kind) -> None:
    """Delete an outdated output, if there is one, under the overwrite rule."""
    if _needs_backup(Path(path), kind):
        set_aside(Path(path))
    Path(path).unlink(missing_ok=True)


def record_output(path: Path, kind: Kind, irreplaceable: bool, grows: bool = False) -> None:
    """Record a file that is appended to: before the first line with ``grows``, and at the end."""
    add_entry(path, kind, GROWING if grows else checksum_of(path), irreplaceable)


def is_output(path: PathLike) -> bool:
    """Tell whether mmhoi wrote this file, and it is unchanged."""
    return Path(path).is_file() and _entry_of(_target(path)) is not None


def is_drawing(folder: Path, name: str) -> bool:
    """Tell whether an image under a folder is mmhoi's own, also in results that have no record."""
    if is_output(folder / name):
        return True
    has_results = any((folder / file).is_file() for file in _PREDICTION_FILES)
    is_unrecorded = has_results and not (folder / RECORD).exists() and (folder / name).is_file()
    return is_unrecorded and _has_signature(folder / name, "drawing")


def holds_outputs(names: Iterable[str]) -> bool:
    """Tell from the names in a folder whether mmhoi has written into it."""
    return not {RECORD, *_PREDICTION_FILES}.isdisjoint(names)


def set_aside(path: Path) -> None:
    """Rename a file to the first free ``NAME.~N~``, and say so."""
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    notify(f"Kept the earlier {path} as {kept.name}")


def _target(path: PathLike) -> Path:
    return Path(path).resolve() if Path(path).is_symlink() else Path(path)


def _refuse_overwrites(paths: list[Path], kind: Kind, inputs: Iterable[PathLike | None]) -> None:
    protected = {_identity(path) for path in inputs if path and Path(path).exists()}
    for path in paths:
        if path.exists() and _identity(path) in protected:
            raise InputError(f"{path}: is an input, and would be overwritten")
        _needs_backup(path, kind)


def _make_room(new: Path, path: Path, kind: Kind, irreplaceable: bool) -> None:
    """Apply the rule once more, because the work may have taken hours, and record the new file."""
    if _needs_backup(path, kind) and not filecmp.cmp(path, new, shallow=False):
        set_aside(path)
    add_entry(path, kind, checksum_of(new), irreplaceable)


def _needs_backup(path: Path, kind: Kind) -> bool:
    """Tell whether the file at ``path`` must be renamed first. Raise if it must not be touched."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return False
    entry = _entry_of(_target(path)) if path.is_file() else None
    if entry and entry.kind == kind:
        return entry.irreplaceable
    if entry:
        problem = f"holds mmhoi's {entry.kind}, not its {kind}"
    elif entries_of(_target(path)):
        problem = "has changed since mmhoi wrote it"
    elif path.is_file() and _has_signature(path, kind):
        return True
    else:
        problem = "exists, and mmhoi has no record of writing it"
    raise InputError(f"{path}: {problem}, so it is not overwritten. Move it, or write elsewhere")


def _entry_of(path: Path) -> Entry | None:
    """Return the entry that fits the file as it is now."""
    entries = cached_entries_of(path) | entries_of(path)
    return (entries.get(checksum_of(path)) or entries.get(GROWING)) if entries else None


def _has_signature(path: Path, kind: Kind) -> bool:
    # Every program's MP4 and ONNX files begin alike, so the files around them must be ours too.
    if kind == "video" and not any(
        (folder / name).is_file()
        for folder in path.absolute().parents
        for name in _PREDICTION_FILES
    ):
        return False
    if kind == "model" and not any(path.parent.glob("model.json*")):
        return False
    with path.open("rb") as file:
        return bool(re.match(_SIGNATURES[kind], file.read(4096), re.DOTALL))


def _identity(path: PathLike) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino
