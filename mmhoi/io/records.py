"""The record of what mmhoi wrote. It lies in the outputs' own folder, and so moves with them.

It has a JSON line for each version of each file. A line is appended before its file is put in
place, so a kill at any moment leaves a record that fits.
"""

import hashlib
import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from mmhoi.files import atomic_path, cache_dir, checksum_of, open_to_append

RECORD = ".mmhoi-outputs"
GROWING = "growing"  # In place of the checksum of a file that is being appended to.


class Entry(NamedTuple):
    """One version of an output.

    Attributes:
        irreplaceable: It cannot be made again, as it comes from a camera or a stream.
    """

    name: str
    kind: str
    checksum: str
    irreplaceable: bool = False


class _Record:
    """The entries of one folder. Only the lines that are new since the last call are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, dict[str, Entry]] = defaultdict(dict)
        self.size = 0
        self.last_line = b""
        self.is_cut_off = False

    def refresh(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self.size - len(self.last_line))
            if file.read(len(self.last_line)) != self.last_line:  # It was rewritten.
                self.entries.clear()
                self.size = file.seek(0)
                self.last_line = b""
            self.is_cut_off = False
            for line in file:
                self.is_cut_off = not line.endswith(b"\n")
                if self.is_cut_off:
                    break
                self.size += len(line)
                self.last_line = line
                with suppress(ValueError, TypeError, RecursionError):  # A damaged line.
                    entry = Entry(**json.loads(line))
                    self.entries[entry.name][entry.checksum] = entry


_records: dict[Path, _Record] = {}
_lock = Lock()


def entries_of(path: Path) -> dict[str, Entry]:
    """Return the versions of a file that its folder records, by their checksums."""
    with _lock:
        record = _record_of(path.parent)
        return dict(record.entries.get(path.name, {})) if record else {}


def add_entry(path: Path, kind: str, checksum: str, irreplaceable: bool) -> None:
    """Record a version of a file."""
    entry = Entry(path.name, kind, checksum, irreplaceable)
    with _lock:
        record = _record_of(path.parent)
        if record and record.entries.get(path.name, {}).get(checksum) == entry:
            return
        with open_to_append(path.parent / RECORD) as file:
            file.write(b"\n" * bool(record and record.is_cut_off) + _line(entry))


def tidy_records(folder: Path) -> None:
    """Drop the outdated entries from the records that this process has used under ``folder``."""
    with _lock:
        for used in [used for used in _records if used.is_relative_to(folder.resolve())]:
            record = _record_of(used)
            _records.pop(used, None)
            if record is None:
                continue
            lines = [
                _line(entry)
                for name, versions in sorted(record.entries.items(), key=lambda item: str(item[0]))
                for entry in _current(used / str(name), versions)
            ]
            if sum(map(len, lines)) != record.size:
                with atomic_path(record.path) as temporary:
                    temporary.write_bytes(b"".join(lines))


def cached_entries_of(path: Path) -> dict[str, Entry]:
    """Return the entry that version 0.2.0 kept in the user's cache, if it is still there."""
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    try:
        kind, checksum = (cache_dir() / "outputs" / name[:2] / name[2:]).read_text().split()
    except (OSError, ValueError):
        return {}
    return {checksum: Entry(path.name, kind, checksum)}


def _record_of(folder: Path) -> _Record | None:
    if not (folder / RECORD).is_file():
        return None
    folder = folder.resolve()
    record = _records.setdefault(folder, _Record(folder / RECORD))
    record.refresh()
    return record


def _current(path: Path, versions: dict[str, Entry]) -> list[Entry]:
    if not path.is_file():
        return []
    if len(versions) > 1 and (entry := versions.get(checksum_of(path))):
        return [entry]
    return list(versions.values())


def _line(entry: Entry) -> bytes:
    return json.dumps(entry._asdict()).encode() + b"\n"
