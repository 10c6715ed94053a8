"""From a config's description of some data to its annotations, part by part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmhoi.datasets.fingerprints import find_twins, join_groups
from mmhoi.datasets.folds import fold_split
from mmhoi.datasets.protocols import set_aside, unrel_subsets
from mmhoi.datasets.splits import NO_TWINS, novel_split, random_split
from mmhoi.errors import InputError
from mmhoi.formats import cached_annotations
from mmhoi.formats.image_files import find_images
from mmhoi.io.images import image_problem
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import has_hico_classes
from mmhoi.structures.merging import training_vocabulary
from mmhoi.structures.vocabulary import Vocabulary

HOLDOUT_SHARE = 0.1


@dataclass(frozen=True)
class AnnotationSource:
    """Where annotations lie, and how they are divided. Relative paths start at ``root``.

    Attributes:
        ann_file: One file of any layout, several to pool, or a folder that `mmhoi split` wrote.
        subset: ``train`` or ``test``, for a file that holds both.
        coco: COCO's instances file, for V-COCO's official layout.
        split: ``novel``; ``folds``, which holds out each combination in turn; ``random``;
            ``holdout``, which parts ``val`` from ``train``; ``unrel``; or None for all images.
        zero_shot: The protocol whose unseen labels are set aside.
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
        """Return the named parts. Data that is not divided is one part, ``all``.

        Args:
            image_dirs: Where to look for copies of one photograph, which stay in one part.
        """
        paths = self._paths()
        if paths[0].is_dir():
            found = {part: cached_annotations(paths[0] / f"{part}.json") for part in parts}
        else:
            coco = self.coco and self.root / self.coco
            whole = cached_annotations(*paths, subset=self.subset, coco=coco)
            found = self._divide(whole, parts, vocabulary, image_dirs)
        if self.zero_shot is not None:
            return {name: set_aside(part, self.zero_shot) for name, part in found.items()}
        return found

    def _paths(self) -> list[Path]:
        names = [self.ann_file] if isinstance(self.ann_file, str | Path) else self.ann_file
        paths = [self.root / name for name in names]
        for path in paths:
            if not path.exists():
                lacking = path if self.root.is_dir() else f"the data folder {self.root}"
                raise InputError(
                    f"{lacking} does not exist, so {path.name} cannot be read. Unpack the data "
                    "under data/, or set MMHOI_DATA to where it lies (see docs/data.md)"
                )
        return paths

    def _divide(
        self,
        whole: Annotations,
        parts: Sequence[str],
        vocabulary: Vocabulary | None,
        image_dirs: Sequence[Path],
    ) -> dict[str, Annotations]:
        match self.split:
            case None:
                return {"all": whole}
            case "novel":
                divided = novel_split(whole, self.split_seed, twins=_twins(whole, image_dirs))
            case "folds":
                divided = fold_split(whole, self.split_seed, _twins(whole, image_dirs))
            case "random":
                divided = random_split(whole, self.split_seed, twins=_twins(whole, image_dirs))
            case "holdout":
                divided = _holdout(whole, self.split_seed, _twins(whole, image_dirs))
            case "unrel" if vocabulary is not None:
                divided = unrel_subsets(whole, vocabulary)
            case _:
                raise InputError(f"the split {self.split!r} is unknown, or not one to train on")
        if not set(parts) <= set(divided):
            raise InputError(f"the {self.split} split has the parts {list(divided)}, not {parts}")
        return {part: divided[part] for part in parts}


def _twins(whole: Annotations, image_dirs: Sequence[Path]) -> np.ndarray:
    """HICO-DET's splits must be the same with and without its pictures, so it has none."""
    if not image_dirs or has_hico_classes(whole.vocabulary):
        return NO_TWINS
    paths = find_images(whole.file_names.tolist(), *image_dirs)
    readable = {image: path for image, path in enumerate(paths) if path and not image_problem(path)}
    return np.array(list(readable))[find_twins(list(readable.values()))] if readable else NO_TWINS


def _holdout(whole: Annotations, seed: int, twins: np.ndarray) -> dict[str, Annotations]:
    by_name = np.argsort(whole.file_names, kind="stable")
    shuffled = np.random.RandomState(seed).permutation(by_name)
    count = min(max(round(HOLDOUT_SHARE * len(whole)), 1), len(whole) - 1)
    photographs = join_groups(np.arange(len(whole)), twins)
    held = np.isin(photographs, photographs[shuffled[:count]])
    if whole.vocabulary.train_counts is None:
        whole = replace(whole, vocabulary=training_vocabulary(whole))
    return {"train": whole.select(~held), "val": whole.select(held)}
