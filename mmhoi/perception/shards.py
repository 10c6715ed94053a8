"""Named arrays on disk, by key."""

import hashlib
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from mmhoi.files import atomic_path

ENTRY = np.dtype([("key", "S32"), ("start", "<i8"), ("length", "<i8")])
Arrays = Mapping[str, np.ndarray]


def digest(text: str) -> bytes:
    """Return a 32-character key."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32].encode()


class Shards:
    """A folder of shards that are never changed, so any number of ranks may add to it.

    A shard is a file of records and an index, which is written last: a shard without one was
    cut short, and does not count. Only the indices are held in memory.

    Args:
        keys: Those of the records that are wanted, which then go by their position.
    """

    def __init__(self, folder: Path, keys: Sequence[bytes]) -> None:
        self.folder = folder
        self.keys = np.array(keys, dtype="S32")
        self.refresh()

    def refresh(self) -> None:
        """Look again at what is on disk."""
        self.files: list[Path] = []
        self.entries = np.zeros(len(self.keys), ENTRY)
        self.file_of = np.full(len(self.keys), -1)
        order = np.argsort(self.keys)
        ordered = self.keys[order]
        for index_file in sorted(self.folder.glob("[!.]*.index")):
            file, index = index_file.with_suffix(".records"), np.fromfile(index_file, ENTRY)
            if not file.exists() or file.stat().st_size != index["length"].sum():
                continue
            first, last = (ordered.searchsorted(index["key"], side) for side in ("left", "right"))
            for entry, start, stop in zip(index, first, last, strict=True):
                self.entries[order[start:stop]] = entry
                self.file_of[order[start:stop]] = len(self.files)
            self.files.append(file)

    def missing(self) -> np.ndarray:
        """Return the positions that were not on disk at the last `refresh`."""
        return np.flatnonzero(self.file_of < 0)

    def add(self, records: Mapping[int, Arrays]) -> None:
        """Write the records of some positions as one shard."""
        packed = [
            safetensors.save({name: np.ascontiguousarray(one) for name, one in arrays.items()})
            for arrays in records.values()
        ]
        index = np.zeros(len(records), ENTRY)
        index["key"], index["length"] = self.keys[list(records)], list(map(len, packed))
        index["start"] = index["length"].cumsum() - index["length"]
        name = self.folder / uuid.uuid4().hex
        for suffix, content in ((".records", b"".join(packed)), (".index", index.tobytes())):
            with atomic_path(name.with_suffix(suffix)) as scratch:
                scratch.write_bytes(content)

    def __getitem__(self, position: int) -> dict[str, np.ndarray]:
        _, start, length = self.entries[position].item()
        with self.files[self.file_of[position]].open("rb") as file:
            file.seek(start)
            return safetensors.load(file.read(length))
