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
from mmhoi.structures.images import read_image

_SIDE = 16
_RECORD = np.dtype(
    [("name", "<i8"), ("stamp", "<i8"), ("pixels", "<i8"), ("thumbnail", "u1", _SIDE * _SIDE)]
)


def fingerprints(paths: Sequence[PathLike]) -> np.ndarray:
    """Return (N,) int64 hashes of the pixels: equal for copies, in any lossless format.

    Each version of a file is decoded once. A missing or corrupt one raises `InputError`.
    """
    return _records(paths)["pixels"].copy()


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
