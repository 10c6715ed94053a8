"""A cache of parsed annotations, because the official files take seconds to parse."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from mmhoi.files import PathLike, atomic_path, cache_dir, file_stamp
from mmhoi.formats.options import ReadOptions
from mmhoi.formats.reading import read_annotations, read_with_notes
from mmhoi.notices import notify
from mmhoi.structures.annotations import ARRAY_FIELDS, Annotations
from mmhoi.structures.vocabulary import Vocabulary

_READERS_VERSION = 4  # Increase it whenever a reader's result changes.


def cached_annotations(
    *paths: PathLike, only_images_in: PathLike | None = None, **options: Any
) -> Annotations:
    """Return what `read_annotations` does, parsing each version of the files only once."""
    settings = ReadOptions(**options)
    sources = [*paths, *filter(None, (settings.coco, settings.names))]
    if only_images_in is not None or not all(Path(source).is_file() for source in sources):
        return read_annotations(*paths, only_images_in=only_images_in, **options)
    key = repr((_READERS_VERSION, [file_stamp(source) for source in sources], settings))
    entry = cache_dir() / "annotations" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"
    cached = _load(entry)
    if cached is None:
        # One rank parses; the others then load. A cache that cannot be written is done without.
        with suppress(OSError), FileLock(entry.with_suffix(".lock")):
            cached = _load(entry)
            if cached is None:
                cached = read_with_notes(paths, settings)
                _save(*cached, entry)
    annotations, notes = cached or read_with_notes(paths, settings)
    for note in notes:
        notify(note)
    return annotations


def _load(entry: Path) -> tuple[Annotations, list[str]] | None:
    """Return None for a missing or damaged entry."""
    damaged = suppress(OSError, ValueError, KeyError, EOFError, BadZipFile)
    with damaged, entry.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        annotations = Annotations(
            vocabulary=Vocabulary.from_dict(json.loads(arrays["vocabulary"].item())),
            apply_exif=bool(arrays["apply_exif"]),
            **{name: arrays[name] for name in ARRAY_FIELDS},
        )
        return annotations, arrays["notes"].tolist()
    return None


def _save(annotations: Annotations, notes: list[str], entry: Path) -> None:
    arrays = {name: getattr(annotations, name) for name in (*ARRAY_FIELDS, "apply_exif")}
    arrays["notes"] = np.array(notes, dtype=str)
    with atomic_path(entry) as temporary:
        np.savez(temporary, vocabulary=json.dumps(annotations.vocabulary.to_dict()), **arrays)
