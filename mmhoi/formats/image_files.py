"""What a folder of pictures adds to annotations: which images exist, where, and their sizes."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.parsing import LeftOut
from mmhoi.io.images import IMAGE_SUFFIXES, image_size
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.conventions import find_convention_problem
from mmhoi.structures.image_names import ImageIndex, match_tool_names


class PictureFolder:
    """The pictures in a folder and below it."""

    def __init__(self, folder: PathLike) -> None:
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: no such folder")
        self.path = Path(folder)
        self.lacking = f"images with no picture of their own in {folder}"

    @cached_property
    def files(self) -> list[str]:
        """Their paths from the folder on."""
        return sorted(self._walk())

    def find(self, names: Sequence[str]) -> list[list[str]]:
        """Return the files that each name may stand for. A file that one name has is no other's."""
        found = self.find_as_named(names)
        if not (lost := [n for n, files in enumerate(found) if not files]):
            return found
        taken = {file for files in found for file in files}
        free = [f for f in self.files if f not in taken and f.lower().endswith(IMAGE_SUFFIXES)]
        wanted = [names[n] for n in lost]
        guesses = match_tool_names(wanted, free)
        # Folders that the disk lacks come from a tool's storage, unless other names have real ones.
        if not any(files and "/" in name for name, files in zip(names, found, strict=True)):
            index = ImageIndex(free)
            guesses = [own or index.find(name) for name, own in zip(wanted, guesses, strict=True)]
        claims = Counter(guess[0] for guess in guesses if len(guess) == 1)
        for n, guess in zip(lost, guesses, strict=True):
            if len(guess) == 1 and claims[guess[0]] == 1:
                found[n] = [free[guess[0]]]
        return found

    def find_as_named(self, names: Sequence[str]) -> list[list[str]]:
        """Return the files whose whole path ends with each name, or ends the name."""
        root = self.path.absolute().as_posix()
        index, own = ImageIndex([f"{root}/{file}" for file in self.files]), set(self.files)
        return [
            [name] if name in own else [self.files[n] for n in index.find(name)] for name in names
        ]

    def own_names(self, names: Sequence[str], left_out: LeftOut) -> list[str | None]:
        """Return the path in the folder of each name's picture, or None where it has none."""
        found = self.find(names)
        claims = Counter(files[0] for files in found if len(files) == 1)
        left_out[self.lacking] += found.count([])
        return [
            None if not files else files[0] if len(files) == claims[files[0]] == 1 else name
            for name, files in zip(names, found, strict=True)
        ]

    def _walk(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self.path, followlinks=True):
            here = Path(parent)
            # A link to a folder above would be followed round and round.
            above = {folder.resolve() for folder in (here, *here.parents)}
            folders[:] = [name for name in folders if (here / name).resolve() not in above]
            start = "".join(f"{part}/" for part in here.relative_to(self.path).parts)
            yield from (start + name for name in names)


def find_images(names: Sequence[str], *folders: PathLike) -> list[Path | None]:
    """Return each image's file in the first folder that has it, under a tool's renaming too."""
    paths = [next((p for f in folders if (p := Path(f, n)).is_file()), None) for n in names]
    for folder in folders:
        if None in paths and Path(folder).is_dir():
            found = PictureFolder(folder).find(names)
            paths = [
                path or (Path(folder, files[0]) if len(files) == 1 else None)
                for path, files in zip(paths, found, strict=True)
            ]
    return paths


def folders_near(files: Sequence[Path], names: Sequence[str]) -> list[Path]:
    """Return the folders that hold some of these images: beside the files, or else here."""
    sample, found = names[:: max(len(names) // 500, 1)], []
    for start in dict.fromkeys([*(file.parent for file in files), Path()]):
        candidates = (start, *sorted(start.glob("*/")), *sorted(start.glob("images/*/")))
        found = [f for f in candidates if any(os.access(f"{f}/{n}", os.R_OK) for n in sample)]
        if found:
            break
    return found


def images_in(annotations: Annotations, folder: PictureFolder) -> Annotations:
    """Return the images that the folder has. One that a tool renamed gets its own name back."""
    names = annotations.file_names.tolist()
    as_named, found = folder.find_as_named(names), folder.find(names)
    own = [
        files[0] if files and not kept else name
        for name, kept, files in zip(names, as_named, found, strict=True)
    ]
    renamed = replace(annotations, file_names=np.array(own, dtype=str))
    return renamed.select([bool(files) for files in found])


def with_sizes_from(annotations: Annotations, folder: PathLike) -> Annotations:
    """Fill in unknown sizes from the pictures' headers, and clip the boxes to them."""
    sizes = annotations.sizes.copy()
    for image, path in enumerate(find_images(annotations.file_names.tolist(), folder)):
        if path and not sizes[image].all():
            sizes[image] = image_size(path, annotations.apply_exif)[::-1]
    if mistake := find_convention_problem(
        annotations.boxes, sizes[annotations.box_images], from_xywh=True
    ):
        name = annotations.file_names[annotations.box_images[mistake.row]]
        raise InputError(f"{folder}: image {name}: {mistake.cause}")
    bounds = np.tile(np.where(sizes > 0, sizes, np.inf), 2)[annotations.box_images]
    boxes = np.minimum(annotations.boxes, bounds)
    for image in annotations.box_images[(boxes[:, :2] >= boxes[:, 2:]).any(axis=1)]:
        name, (width, height) = annotations.file_names[image], sizes[image]
        raise InputError(f"{folder}: image {name}: a box lies outside its {width} x {height}")
    return replace(annotations, sizes=sizes, boxes=boxes)
