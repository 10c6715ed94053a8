"""The rows of an index's tables, and what they are in Python."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import NO_OBJECT

# Names and paths are bytes, since they need not be UTF-8.
FILES = pa.schema(
    {
        "id": pa.int64(),
        "content": pa.int64(),
        "name": pa.binary(),
        "path": pa.binary(),
        "path_from_index": pa.binary(),
        "size": pa.int64(),
        "modified": pa.int64(),
        "root": pa.binary(),
    }
)
_PATHS = ("path", "path_from_index", "root")
FRAMES = pa.schema(
    {
        "id": pa.int64(),
        "content": pa.int64(),
        "width": pa.int32(),
        "height": pa.int32(),
        "boxes": pa.list_(pa.float32()),
        "labels": pa.list_(pa.int32()),
        "scores": pa.list_(pa.float32()),
        "unjudged": pa.list_(pa.bool_()),
        "number": pa.int64(),
        "time": pa.float64(),
        "tracks": pa.list_(pa.int64()),
        "preview": pa.binary(),
    }
)


def pairs_schema(width: int) -> pa.Schema:
    """A subject alone is its own ``object``, and has the ``label`` -1."""
    return pa.schema(
        {
            "frame": pa.int64(),
            "content": pa.int64(),
            "subject": pa.int32(),
            "object": pa.int32(),
            "label": pa.int32(),
            "vector": pa.list_(pa.float16(), width),
        }
    )


def id_of(data: bytes) -> int:
    """Return a number that stands for some bytes."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big") >> 1


class File(NamedTuple):
    """An image or a video, as it was when it was indexed.

    Attributes:
        name: The ``file_name`` of its results.
        path_from_index: Finds it where the index and the archive have moved together.
        modified: In nanoseconds.
        root: The folder of its archive.
    """

    content: int
    name: str
    path: Path
    path_from_index: Path
    size: int
    modified: int
    root: Path

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "File":
        """Read a row of `FILES`."""
        name = os.fsdecode(row["name"])
        path, from_index, root = (Path(os.fsdecode(row[key])) for key in _PATHS)
        return cls(row["content"], name, path, from_index, row["size"], row["modified"], root)

    @property
    def id(self) -> int:
        return id_of(os.fsencode(self.path))

    def to_rows(self) -> pa.Table:
        """Return its row of `FILES`."""
        texts = {key: os.fsencode(getattr(self, key)) for key in ("name", *_PATHS)}
        return pa.Table.from_pylist([{**self._asdict(), **texts, "id": self.id}], FILES)

    def place(self, index: Path) -> Path:
        """Return where it is now: where it was, unless it has moved with the index."""
        moved = Path(os.path.normpath(index.absolute() / self.path_from_index))
        return moved if not self.path.is_file() and moved.is_file() else self.path


@dataclass(frozen=True, eq=False)
class Frame:
    """An image, or a frame of a video, with its encoded instances.

    Attributes:
        size: Its width and height.
        number: Its index in a video, and ``time`` its time in seconds.
        preview: A video's frame as a small JPEG, since many videos are slow to seek in.
    """

    content: int
    size: tuple[int, ...]
    instances: Instances
    number: int | None = None
    time: float | None = None
    preview: bytes | None = None

    @property
    def id(self) -> int:
        """The same in every index that holds this image or video."""
        return (self.content + (self.number or 0)) % 2**63

    @property
    def blank(self) -> np.ndarray:
        """What stands for its pixels, for a head that reads only their shape."""
        return np.empty((*self.size[::-1], 0), np.uint8)

    @property
    def pairs(self) -> np.ndarray:
        """The (L, 2) subjects and objects that have embeddings."""
        count = len(self.instances.labels)
        return np.argwhere(self.instances.features["crop_of_pair"].reshape(count, count) >= 0)

    def to_rows(self) -> pa.Table:
        """Return its row of `FRAMES`."""
        found = self.instances
        row = {
            "id": self.id,
            "content": self.content,
            "width": self.size[0],
            "height": self.size[1],
            "boxes": found.boxes.ravel().tolist(),
            "labels": found.labels.tolist(),
            "scores": found.scores.tolist(),
            "unjudged": found.features["unjudged"].tolist(),
            "number": self.number,
            "time": self.time,
            "tracks": None if found.tracks is None else found.tracks.tolist(),
            "preview": self.preview,
        }
        return pa.Table.from_pylist([row], FRAMES)

    def pair_rows(self, vectors: np.ndarray) -> pa.Table:
        """Return the rows of `pairs_schema`, given a vector for each of its `pairs`."""
        subjects, objects = self.pairs.T
        width = vectors.shape[1]
        columns = {
            "frame": np.full(len(subjects), self.id),
            "content": np.full(len(subjects), self.content),
            "subject": subjects,
            "object": objects,
            "label": np.where(subjects == objects, NO_OBJECT, self.instances.labels[objects]),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.astype(np.float16).ravel(), width),
        }
        return pa.table(columns, pairs_schema(width))


def vectors_of(pairs: pa.Table) -> np.ndarray:
    """Return the (R, W) vectors of some rows."""
    width = pairs.schema.field("vector").type.list_size
    return pairs["vector"].combine_chunks().flatten().to_numpy().reshape(-1, width)


def read_frames(
    frames: pa.Table, pairs: pa.Table, shape: Sequence[int], labels: np.ndarray
) -> list[Frame]:
    """Join rows of the two tables. Ranks that met copies of a file have each written its rows.

    Args:
        shape: The views and the channels of an embedding.
        labels: The model's label for each of the index's.
    """
    vectors = vectors_of(pairs)
    frame_ids, subjects, objects = (pairs[key].to_numpy() for key in ("frame", "subject", "object"))
    order = np.argsort(frame_ids, kind="stable")
    sorted_ids = frame_ids[order]
    joined = []
    for row in {row["id"]: row for row in frames.sort_by("id").to_pylist()}.values():
        own = order[slice(*sorted_ids.searchsorted([row["id"], row["id"] + 1]))]
        count = len(row["labels"])
        row_of_pair = np.full(count * count, -1, np.int32)
        row_of_pair[subjects[own] * count + objects[own]] = np.arange(len(own))
        views = vectors[own, : shape[0] * shape[1]].reshape(-1, *shape)
        features = {
            "view": views,
            "view_of_pair": row_of_pair,
            "crop_of_pair": row_of_pair,
            "unjudged": np.array(row["unjudged"], bool),
        }
        boxes = np.reshape(row["boxes"], (-1, 4))
        found = Instances.from_boxes(boxes, labels[row["labels"]], np.array(row["scores"]))
        tracks = None if row["tracks"] is None else np.array(row["tracks"], np.int64)
        instances = replace(found, features=features, tracks=tracks)
        size = row["width"], row["height"]
        joined.append(
            Frame(row["content"], size, instances, row["number"], row["time"], row["preview"])
        )
    return joined
