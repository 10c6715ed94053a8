"""Loading the annotations that a config names, divided into the parts of its split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmhoi.datasets.fingerprints import find_duplicates
from mmhoi.datasets.protocols import ignore_unseen_classes, unrel_subsets
from mmhoi.datasets.splits import (
    NO_DUPLICATES,
    fold_split,
    holdout_split,
    novel_split,
    random_split,
)
from mmhoi.errors import InputError
from mmhoi.formats import cached_annotations
from mmhoi.formats.image_files import find_images
from mmhoi.io.images import image_problem
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import has_hico_classes
from mmhoi.structures.vocabulary import Vocabulary


class MissingData(InputError):
    """A config's annotation file does not exist."""


@dataclass(frozen=True)
class AnnotationSource:
    """Where the annotations are, and how they are split. Paths are relative to ``root``.

    Attributes:
        ann_file: One file of any layout, several to pool, or a folder that `mmhoi split` wrote.
        subset: ``train`` or ``test``, for a file that holds both.
        coco: COCO's instances file, for V-COCO's official layout.
        split: ``novel``; ``folds``, which holds out each combination in turn; ``random``;
            ``holdout``, which takes ``val`` out of ``train``; ``unrel``; or None for all images.
        zero_shot: The zero-shot protocol whose unseen classes' labels are ignored.
    """

    root: Path
    ann_file: str | Sequence[str]
    subset: str | None = None
    coco: str | None = None
    split: str | None = None
    split_seed: int = 0
    zero_shot: str | None = None

    def load(
        self, parts: Sequence[str], vocabulary: Vocabulary | None, image_dirs: Sequence[Path] = ()
    ) -> dict[str, Annotations]:
        """Return the named parts. Data that is not split is one part, ``all``.

        Args:
            image_dirs: Where to look for duplicate images, which stay in one part.
        """
        paths = self._paths()
        if paths[0].is_dir():
            loaded = {part: cached_annotations(paths[0] / f"{part}.json") for part in parts}
        else:
            coco = self.coco and self.root / self.coco
            annotations = cached_annotations(*paths, subset=self.subset, coco=coco)
            loaded = self._split(annotations, parts, vocabulary, image_dirs)
        if self.zero_shot is not None:
            return {
                name: ignore_unseen_classes(part, self.zero_shot) for name, part in loaded.items()
            }
        return loaded

    def _paths(self) -> list[Path]:
        names = [self.ann_file] if isinstance(self.ann_file, str | Path) else self.ann_file
        paths = [self.root / name for name in names]
        for path in paths:
            if not path.exists():
                missing = path if self.root.is_dir() else f"the data folder {self.root}"
                raise MissingData(
                    f"{missing} does not exist, so {path.name} cannot be read. Unpack the data "
                    "under data/, or set MMHOI_DATA to where it lies (see docs/data.md)"
                )
        return paths

    def _split(
        self,
        annotations: Annotations,
        parts: Sequence[str],
        vocabulary: Vocabulary | None,
        image_dirs: Sequence[Path],
    ) -> dict[str, Annotations]:
        match self.split:
            case None:
                return {"all": annotations}
            case "novel":
                split = novel_split(
                    annotations, self.split_seed, _duplicates(annotations, image_dirs)
                )
            case "folds":
                split = fold_split(
                    annotations, self.split_seed, _duplicates(annotations, image_dirs)
                )
            case "random":
                split = random_split(
                    annotations, self.split_seed, duplicates=_duplicates(annotations, image_dirs)
                )
            case "holdout":
                split = holdout_split(
                    annotations, self.split_seed, _duplicates(annotations, image_dirs)
                )
            case "unrel" if vocabulary is not None:
                split = unrel_subsets(annotations, vocabulary)
            case _:
                raise InputError(f"the split {self.split!r} is unknown, or not one to train on")
        if not set(parts) <= set(split):
            raise InputError(f"the {self.split} split has the parts {list(split)}, not {parts}")
        return {part: split[part] for part in parts}


def _duplicates(annotations: Annotations, image_dirs: Sequence[Path]) -> np.ndarray:
    """Return (K, 2) duplicate images.

    HICO-DET is not searched: its splits must be the same with and without its image files.
    """
    if not image_dirs or has_hico_classes(annotations.vocabulary):
        return NO_DUPLICATES
    paths = find_images(annotations.file_names.tolist(), *image_dirs)
    readable = {image: path for image, path in enumerate(paths) if path and not image_problem(path)}
    if not readable:
        return NO_DUPLICATES
    return np.array(list(readable))[find_duplicates(list(readable.values()))]
