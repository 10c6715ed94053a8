"""Identifying images by their content, and finding duplicates under different names."""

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

_SIDE = 16  # Of the grey thumbnail by which near duplicates are found.
_TOLERANCE = 4  # Grey levels by which saving or resizing may change a pixel of the thumbnail.
_NEIGHBOURS = 4
_RECORD = np.dtype(
    [("name", "<i8"), ("stamp", "<i8"), ("pixels", "<i8"), ("thumbnail", "u1", _SIDE * _SIDE)]
)


def fingerprints(paths: Sequence[PathLike]) -> np.ndarray:
    """Return (N,) int64 hashes of the pixels: equal for copies, in any lossless format.

    Each version of a file is decoded once. A missing or corrupt one raises `InputError`.
    """
    return _records(paths)["pixels"].copy()


def find_duplicates(paths: Sequence[PathLike]) -> np.ndarray:
    """Return (K, 2) positions of duplicate images, including re-saved and resized ones."""
    records = _records(paths)
    _, first, distinct_of = np.unique(records["pixels"], return_index=True, return_inverse=True)
    copies = np.column_stack([first[distinct_of], np.arange(len(paths))])
    near = first[_near_pairs(records["thumbnail"][first].astype(np.int16))]
    # Each frame of a fixed camera resembles the next, so a long chain is not a set of duplicates.
    groups = merge_groups(np.arange(len(paths)), near)
    near = near[np.bincount(groups)[groups[near[:, 0]]] <= max(5, len(first) / 20)]
    return np.vstack([copies[copies[:, 0] != copies[:, 1]], near])


def merge_groups(groups: np.ndarray, row_pairs: np.ndarray) -> np.ndarray:
    """Return the (N,) group of each row, after merging the groups of each of (K, 2) rows."""
    if not len(row_pairs):
        return groups
    from scipy.sparse import coo_array, csgraph  # A slow import that most commands do not need.

    size = groups.max() + 1
    graph = coo_array((np.ones(len(row_pairs)), tuple(groups[row_pairs].T)), (size, size))
    _, components = csgraph.connected_components(graph, directed=False)
    return components[groups].astype(np.int64)


def _near_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """Return (K, 2) rows of nearly equal thumbnails. Candidates come from their 4 x 4 means."""
    from scipy.spatial import KDTree

    # Flat images and noise all have the same thumbnail.
    rows = np.flatnonzero(thumbnails.std(axis=1) >= 3 * _TOLERANCE)
    coarse = thumbnails[rows].reshape(-1, 4, _SIDE // 4, 4, _SIDE // 4).mean(axis=(2, 4))
    points = coarse.reshape(-1, 16)
    _, neighbours = KDTree(points).query(
        points, _NEIGHBOURS, p=np.inf, distance_upper_bound=_TOLERANCE
    )
    queries, ranks = np.nonzero(
        (neighbours < len(rows)) & (neighbours != np.arange(len(rows))[:, None])
    )
    row_pairs = rows[np.column_stack([queries, neighbours[queries, ranks]])]
    differences = np.abs(thumbnails[row_pairs[:, 0]] - thumbnails[row_pairs[:, 1]])
    return row_pairs[
        (differences.max(axis=1) <= 3 * _TOLERANCE) & (differences.mean(axis=1) <= _TOLERANCE / 2)
    ]


def _records(paths: Sequence[PathLike]) -> np.ndarray:
    files = [Path(path).absolute() for path in paths]
    folders = defaultdict(list)
    for position, file in enumerate(files):
        folders[file.parent].append(position)
    records = np.zeros(len(files), _RECORD)
    for folder, positions in folders.items():
        records[positions] = _folder_records(folder, [files[position] for position in positions])
    return records


def _folder_records(folder: Path, files: list[Path]) -> np.ndarray:
    """The cache has one entry for each folder, with one record for each name in it."""
    entry = cache_dir() / "image_fingerprints" / f"{_hash(os.fsencode(folder)) % 2**64:016x}.npy"
    known = {}
    with suppress(OSError, ValueError, EOFError):  # Missing or damaged.
        known = {record[0]: record for record in np.load(entry).astype(_RECORD).tolist()}
    keys = {file: _cache_key(file) for file in files}
    new = [file for file, key in keys.items() if known.get(key[0], ())[:2] != key]
    if new:
        with ThreadPoolExecutor() as pool:
            results = pool.map(_hash_and_thumbnail, new)
            progress = tqdm(results, "Comparing pictures", len(new), leave=False, disable=None)
            for file, content in zip(new, progress, strict=True):
                known[keys[file][0]] = (*keys[file], *content)
        with suppress(OSError), atomic_path(entry) as temporary:
            np.save(temporary, np.array(list(known.values()), _RECORD))
    return np.array([known[keys[file][0]] for file in files], _RECORD)


def _cache_key(file: Path) -> tuple[int, int]:
    stamp = file_stamp(file) if file.exists() else ""
    return _hash(os.fsencode(file.name)), _hash(os.fsencode(stamp))


def _hash_and_thumbnail(file: Path) -> tuple[int, np.ndarray]:
    image = read_image(file, apply_profile=False)  # A copy may have lost its colour profile.
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    thumbnail = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return _hash(repr(image.shape).encode() + image.tobytes()), thumbnail.ravel()


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)
