"""Pictures told apart by their content, whatever their names."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from mmhoi.files import PathLike, atomic_path, cache_dir, file_stamp
from mmhoi.io.images import read_image

_SIDE = 16
_NEAR = 4  # Grey levels by which saving or resizing moves a thumbnail's cell.
_NEIGHBOURS = 4
_RECORD = np.dtype(
    [("name", "<i8"), ("stamp", "<i8"), ("pixels", "<i8"), ("thumbnail", "u1", _SIDE * _SIDE)]
)


def fingerprints(paths: Sequence[PathLike]) -> np.ndarray:
    """Return (N,) int64 hashes of the pixels: equal for copies, in any lossless format.

    Each version of a file is decoded once. A missing or corrupt one raises `InputError`.
    """
    return _records(paths)["pixels"].copy()


def find_twins(paths: Sequence[PathLike]) -> np.ndarray:
    """Return (K, 2) positions of pictures that are one photograph, re-saved or resized too."""
    records = _records(paths)
    _, first, kinds = np.unique(records["pixels"], return_index=True, return_inverse=True)
    copies = np.column_stack([first[kinds], np.arange(len(paths))])
    near = first[_near_pairs(records["thumbnail"][first].astype(np.int16))]
    # A still camera's frames each resemble the next. So long a chain is no one photograph.
    groups = join_groups(np.arange(len(paths)), near)
    near = near[np.bincount(groups)[groups[near[:, 0]]] <= max(5, len(first) / 20)]
    return np.vstack([copies[copies[:, 0] != copies[:, 1]], near])


def join_groups(groups: np.ndarray, row_pairs: np.ndarray) -> np.ndarray:
    """Join the (N,) groups of the two rows in each of (K, 2) ``row_pairs``, in order."""
    if not len(row_pairs):
        return groups
    from scipy.sparse import coo_array, csgraph  # A slow import that most commands do not need.

    graph = coo_array(
        (np.ones(len(row_pairs)), tuple(groups[row_pairs].T)), (groups.max() + 1,) * 2
    )
    return csgraph.connected_components(graph, directed=False)[1][groups].astype(np.int64)


def _near_pairs(thumbnails: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    # Flat pictures and noise all have the same thumbnail.
    rows = np.flatnonzero(thumbnails.std(axis=1) >= 3 * _NEAR)
    coarse = thumbnails[rows].reshape(-1, 4, _SIDE // 4, 4, _SIDE // 4).mean(axis=(2, 4))
    points = coarse.reshape(-1, 16)
    _, found = KDTree(points).query(points, _NEIGHBOURS, p=np.inf, distance_upper_bound=_NEAR)
    one, place = np.nonzero((found < len(rows)) & (found != np.arange(len(rows))[:, None]))
    row_pairs = rows[np.column_stack([one, found[one, place]])]
    gaps = np.abs(thumbnails[row_pairs[:, 0]] - thumbnails[row_pairs[:, 1]])
    return row_pairs[(gaps.max(axis=1) <= 3 * _NEAR) & (gaps.mean(axis=1) <= _NEAR / 2)]


def _records(paths: Sequence[PathLike]) -> np.ndarray:
    files = [Path(path).absolute() for path in paths]
    folders = defaultdict(list)
    for number, file in enumerate(files):
        folders[file.parent].append(number)
    records = np.zeros(len(files), _RECORD)
    for folder, numbers in folders.items():
        records[numbers] = _folder_records(folder, [files[number] for number in numbers])
    return records


def _folder_records(folder: Path, files: list[Path]) -> np.ndarray:
    """The cache has one entry for each folder, with one record for each name in it."""
    entry = cache_dir() / "fingerprints" / f"{_hash(os.fsencode(folder)) % 2**64:016x}.npy"
    known = {}
    with suppress(OSError, ValueError, EOFError):  # Missing or damaged.
        known = {record[0]: record for record in np.load(entry).astype(_RECORD).tolist()}
    keys = {file: _key(file) for file in files}
    if new := [file for file, key in keys.items() if known.get(key[0], ())[:2] != key]:
        with ThreadPoolExecutor() as pool:
            measured = pool.map(_measure, new)
            progress = tqdm(measured, "Comparing pictures", len(new), leave=False, disable=None)
            for file, content in zip(new, progress, strict=True):
                known[keys[file][0]] = (*keys[file], *content)
        with suppress(OSError), atomic_path(entry) as scratch:
            np.save(scratch, np.array(list(known.values()), _RECORD))
    return np.array([known[keys[file][0]] for file in files], _RECORD)


def _key(file: Path) -> tuple[int, int]:
    stamp = file_stamp(file) if file.exists() else ""
    return _hash(os.fsencode(file.name)), _hash(os.fsencode(stamp))


def _measure(file: Path) -> tuple[int, np.ndarray]:
    image = read_image(file)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    thumbnail = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return _hash(repr(image.shape).encode() + image.tobytes()), thumbnail.ravel()


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)
