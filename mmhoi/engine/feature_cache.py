"""Detected instances on disk, so that the detector sees each image once."""

import hashlib
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmhoi.files import atomic_path
from mmhoi.structures.instances import Instances

ENTRY = np.dtype([("key", "S32"), ("start", "<i8"), ("count", "<i8"), ("shape", "<i8", 2)])


def digest(text: str) -> bytes:
    """Return a 32-character key."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32].encode()


class FeatureCache:
    """A folder of shards that are never changed, so any number of ranks may add to it.

    A shard is a file of instance records and an index, which is written last: a shard without
    one was cut short, and does not count. Only the indices are held in memory.

    Args:
        keys: One for each image of a dataset. A changed image has a new key.
    """

    def __init__(self, folder: Path, keys: Sequence[bytes], feature_channels: int) -> None:
        self.folder = folder
        self.keys = np.array(keys, dtype="S32")
        self.record = np.dtype(
            [
                ("box", "<f4", 4),
                ("label", "<i8"),
                ("score", "<f4"),
                ("feature", "<f4", (feature_channels,)),
            ]
        )
        self.refresh()

    def refresh(self) -> None:
        """Look again at what is on disk."""
        self.shards: list[Path] = []
        self.entries = np.zeros(len(self.keys), ENTRY)
        self.shard_of = np.full(len(self.keys), -1)
        order = np.argsort(self.keys)
        ordered = self.keys[order]
        for index_file in sorted(self.folder.glob("[!.]*.index")):
            shard = index_file.with_suffix(".records")
            index = np.fromfile(index_file, ENTRY)
            if (
                not shard.exists()
                or shard.stat().st_size != index["count"].sum() * self.record.itemsize
            ):
                continue
            first, last = (ordered.searchsorted(index["key"], side) for side in ("left", "right"))
            for entry, start, stop in zip(index, first, last, strict=True):
                self.entries[order[start:stop]] = entry
                self.shard_of[order[start:stop]] = len(self.shards)
            self.shards.append(shard)

    def missing(self) -> np.ndarray:
        """Return the images that were not on disk at the last `refresh`."""
        return np.flatnonzero(self.shard_of < 0)

    def add(
        self, images: Sequence[int], found: Sequence[Instances], shapes: Sequence[tuple[int, ...]]
    ) -> None:
        """Write one shard: some images' instances, heights and widths."""
        index = np.zeros(len(images), ENTRY)
        index["key"], index["shape"] = self.keys[list(images)], shapes
        index["count"] = [len(one.boxes) for one in found]
        index["start"] = index["count"].cumsum() - index["count"]
        records = np.zeros(index["count"].sum(), self.record)
        for one, start in zip(found, index["start"], strict=True):
            own = records[start : start + len(one.boxes)]
            own["box"], own["label"], own["score"] = one.boxes, one.labels, one.scores
            own["feature"] = one.features
        name = self.folder / uuid.uuid4().hex
        for suffix, array in ((".records", records), (".index", index)):
            with atomic_path(name.with_suffix(suffix)) as scratch:
                scratch.write_bytes(array.tobytes())

    def __getitem__(self, image: int) -> tuple[Instances, tuple[int, int]]:
        """Return an image's instances, and its height and width."""
        _, start, count, shape = self.entries[image].item()
        records = np.zeros(0, self.record)
        if count:  # Mapped only while it is copied, so that no pages stay with the process.
            shard = self.shards[self.shard_of[image]]
            mapped = np.memmap(shard, self.record, "r", start * self.record.itemsize, (count,))
            records = mapped.view(np.ndarray)
        fields = (records[name].copy() for name in ("box", "label", "score", "feature"))
        return Instances(*fields), (int(shape[0]), int(shape[1]))
