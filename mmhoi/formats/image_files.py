"""Finding the image files that annotations name, and reading their sizes."""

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
from mmhoi.io.outputs import holds_outputs, is_drawing
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.conventions import find_convention_problem
from mmhoi.structures.image_names import ImageIndex, match_tool_names


class ImageFolder:
    """The images in a folder and below it, but for mmhoi's own drawings."""

    def __init__(self, folder: PathLike) -> None:
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: no such folder")
        self.path = Path(folder)
        self.missing_label = f"images with no picture of their own in {folder}"

    @cached_property
    def files(self) -> list[str]:
        """Their paths, relative to the folder."""
        return sorted(self._walk())

    def find(self, names: Sequence[str]) -> list[list[str]]:
        """Return the files that each name may mean, also if a labelling tool has renamed them.

        A file that matches one name as it is written is never a guess for another name.
        """
        matches = self.find_as_named(names)
        unmatched = [n for n, files in enumerate(matches) if not files]
        if not unmatched:
            return matches
        taken = {file for files in matches for file in files}
        free = [f for f in self.files if f not in taken and f.lower().endswith(IMAGE_SUFFIXES)]
        wanted = [names[n] for n in unmatched]
        guesses = match_tool_names(wanted, free)
        # Unless some name's folders exist on disk, they come from a tool's storage: ignore them.
        if not any(files and "/" in name for name, files in zip(names, matches, strict=True)):
            index = ImageIndex(free)
            guesses = [
                guess or index.find(name) for name, guess in zip(wanted, guesses, strict=True)
            ]
        times_guessed = Counter(guess[0] for guess in guesses if len(guess) == 1)
        for n, guess in zip(unmatched, guesses, strict=True):
            if len(guess) == 1 and times_guessed[guess[0]] == 1:
                matches[n] = [free[guess[0]]]
        return matches

    def find_as_named(self, names: Sequence[str]) -> list[list[str]]:
        """Return the files whose whole path ends with each name, or ends the name."""
        root = self.path.absolute().as_posix()
        index = ImageIndex([f"{root}/{file}" for file in self.files])
        exact = set(self.files)
        return [
            [name] if name in exact else [self.files[n] for n in index.find(name)] for name in names
        ]

    def paths_of(self, names: Sequence[str], left_out: LeftOut) -> list[str | None]:
        """Return each image's relative path: None if it has no file, its name if ambiguous."""
        matches = self.find(names)
        times_matched = Counter(files[0] for files in matches if len(files) == 1)
        left_out[self.missing_label] += matches.count([])
        paths: list[str | None] = []
        for name, files in zip(names, matches, strict=True):
            if not files:
                paths.append(None)
            elif len(files) == 1 and times_matched[files[0]] == 1:
                paths.append(files[0])
            else:
                paths.append(name)
        return paths

    def _walk(self) -> Iterator[str]:
        results: list[Path] = []  # The folders that mmhoi has written into.
        for parent, folders, names in os.walk(self.path, followlinks=True):
            here = Path(parent)
            # A link to a parent folder would be followed forever.
            above = {folder.resolve() for folder in (here, *here.parents)}
            folders[:] = [name for name in folders if (here / name).resolve() not in above]
            start = "".join(f"{part}/" for part in here.relative_to(self.path).parts)
            if holds_outputs(names):
                results.append(here)
            if root := next(filter(here.is_relative_to, reversed(results)), None):
                inner = here.relative_to(root)
                images = (name for name in names if name.endswith((".jpg", ".png")))
                drawings = {name for name in images if is_drawing(root, f"{inner}/{name}")}
                names = [name for name in names if name not in drawings]
            yield from (start + name for name in names)


def find_images(names: Sequence[str], *folders: PathLike) -> list[Path | None]:
    """Return each image's file in the first folder that has it, even if a tool renamed it."""
    paths = [_first_file(Path(folder, name) for folder in folders) for name in names]
    for folder in folders:
        if None in paths and Path(folder).is_dir():
            matches = ImageFolder(folder).find(names)
            # A file that fits two names, such as `a/1.jpg` and `b/1.jpg`, is neither's.
            claims = Counter(
                files[0]
                for files in dict(zip(names, matches, strict=True)).values()
                if len(files) == 1
            )
            for n, files in enumerate(matches):
                if paths[n] is None and len(files) == 1 and claims[files[0]] == 1:
                    paths[n] = Path(folder, files[0])
    return paths


def _first_file(paths: Iterator[Path]) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


def _holds_any(folder: Path, names: Sequence[str]) -> bool:
    """A drawing has the name of its photograph, but is not that image."""
    readable = (name for name in names if os.access(f"{folder}/{name}", os.R_OK))
    return any(not is_drawing(folder, name) for name in readable)


def find_image_folders(files: Sequence[Path], names: Sequence[str]) -> list[Path]:
    """Return the folders that hold some of these images: beside ``files``, or else in the cwd."""
    sample = names[:: max(len(names) // 500, 1)]
    for start in dict.fromkeys([*(file.parent for file in files), Path()]):
        candidates = (start, *sorted(start.glob("*/")), *sorted(start.glob("images/*/")))
        folders = [folder for folder in candidates if _holds_any(folder, sample)]
        if folders:
            return folders
    return []


def images_in(annotations: Annotations, folder: ImageFolder) -> Annotations:
    """Return the images that the folder has. One that a tool renamed gets its own name back."""
    names = annotations.file_names.tolist()
    as_named = folder.find_as_named(names)
    matches = folder.find(names)
    new_names = [
        files[0] if files and not exact else name
        for name, exact, files in zip(names, as_named, matches, strict=True)
    ]
    renamed = replace(annotations, file_names=np.array(new_names, dtype=str))
    return renamed.select([bool(files) for files in matches])


def with_sizes_from(annotations: Annotations, folder: PathLike) -> Annotations:
    """Fill in unknown sizes from the images' headers, and clip the boxes to them."""
    sizes = annotations.sizes.copy()
    for image, path in enumerate(find_images(annotations.file_names.tolist(), folder)):
        if path and not sizes[image].all():
            sizes[image] = image_size(path, annotations.apply_exif)[::-1]
    if problem := find_convention_problem(
        annotations.boxes, sizes[annotations.box_images], from_xywh=True
    ):
        name = annotations.file_names[annotations.box_images[problem.row]]
        raise InputError(f"{folder}: image {name}: {problem.cause}")
    bounds = np.tile(np.where(sizes > 0, sizes, np.inf), 2)[annotations.box_images]
    boxes = np.minimum(annotations.boxes, bounds)
    for image in annotations.box_images[(boxes[:, :2] >= boxes[:, 2:]).any(axis=1)]:
        name = annotations.file_names[image]
        width, height = sizes[image]
        raise InputError(f"{folder}: image {name}: a box lies outside its {width} x {height}")
    return replace(annotations, sizes=sizes, boxes=boxes)
