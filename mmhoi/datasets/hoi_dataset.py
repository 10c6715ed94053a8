"""The dataset of every HOI model."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from mmhoi.datasets.scenes import generated_scenes
from mmhoi.datasets.sources import Source
from mmhoi.datasets.truth import MATCH_IOU, Truth
from mmhoi.errors import InputError
from mmhoi.files import data_root as default_data_root
from mmhoi.registry import DATASETS, TRANSFORMS
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

INSTANCE_SOURCES = ("annotated_pairs", "annotated_boxes", "detected")


class Detections(Protocol):
    """Gives an image's instances, and its height and width."""

    def __getitem__(self, image: int) -> tuple[Instances, tuple[int, int]]: ...


@DATASETS.register_module()
class HOIDataset(Dataset):
    """Images with their instances, the pairs to score and the pairs' labels.

    It is no `BaseDataset`, which would pickle a dict for each image: the annotations stay
    flat arrays.

    Args:
        data_root: Where relative paths start; by default ``$MMHOI_DATA``, or ``data``.
        image_dir: The folder of the images, or several to look in.
        parts: Which parts of the split to use.
        instances: ``annotated_pairs`` (true boxes, and only the pairs that interact),
            ``annotated_boxes`` (true boxes, all pairs) or ``detected``.
        boxes_file: A predictions file whose boxes replace the detector's.
        merge_iou: True boxes of one class that overlap so much become one instance.
        ignore_invalid: Do not train the verbs that the vocabulary rules out for a pair's object.
            For models with ``valid_only``, which never score them.
        vocabulary: The model's, which the runner supplies. Without it, that of these annotations.
        match_iou: A pair gets the verbs of the true pairs that both its boxes overlap so much.
        source: The fields of `Source`.

    Attributes:
        detections: Set by the feature cache where ``instances`` is ``detected``.
    """

    def __init__(
        self,
        pipeline: Sequence[Any] = (),
        data_root: str | None = None,
        image_dir: str | Sequence[str] = "",
        parts: Sequence[str] = ("train",),
        instances: str = "annotated_pairs",
        boxes_file: str | None = None,
        merge_iou: float = 1.0,
        ignore_invalid: bool = False,
        vocabulary: Mapping[str, Any] | None = None,
        match_iou: float = MATCH_IOU,
        **source: Any,
    ) -> None:
        if not 0 < match_iou <= 1:
            raise InputError(f"match_iou is {match_iou}; it must be above 0, and 1 at most")
        if instances not in INSTANCE_SOURCES:
            raise InputError(f"instances is {instances!r}; choose among {INSTANCE_SOURCES}")
        root = default_data_root() if data_root is None else Path(data_root)
        folders = [image_dir] if isinstance(image_dir, str | Path) else image_dir
        self.image_dirs = [root / folder for folder in folders]
        self.instance_source = "detected" if boxes_file else instances
        self.boxes_file = boxes_file
        self.match_iou = match_iou
        self.detections: Detections | None = None
        self.pipeline = Compose(
            [TRANSFORMS.build(t) if isinstance(t, dict) else t for t in pipeline]
        )

        given = None if vocabulary is None else Vocabulary.from_dict(vocabulary)
        self.source = Source(root, **source)
        self.parts = self.source.load([parts] if isinstance(parts, str) else parts, given)
        pooled = _pooled(list(self.parts.values()))
        self.vocabulary = given or pooled.training_vocabulary()
        self.annotations = pooled.in_vocabulary(self.vocabulary)
        self._folders = self._find_folders()
        self.pairing = Pairing(self.vocabulary)
        valid = self.annotations.vocabulary.table(True, False).T[:, : len(self.vocabulary.verbs)]
        self.invalid = ~valid if ignore_invalid else None  # (objects + 1, verbs)
        self.truth = Truth(self.annotations, len(self.vocabulary.verbs), merge_iou)

    @property
    def metainfo(self) -> dict[str, Any]:
        """What metrics and the visualizer need: the names of the labels, and each part's truth."""
        names = self.annotations.vocabulary
        return {"classes": names.objects, "verbs": names.verbs, "parts": self.parts}

    def __len__(self) -> int:
        return len(self.annotations)

    def image_path(self, image: int) -> str:
        """Return where an image lies, or where it should."""
        folder, name = self.image_dirs[self._folders[image]], self.annotations.file_names[image]
        return os.path.join(folder, name)  # noqa: PTH118 - pathlib is slow for every sample

    def _find_folders(self) -> np.ndarray:
        """Return the index of each image's folder: the first, unless another has it."""
        names, folders = self.annotations.file_names, np.zeros(len(self), np.int16)
        for index, folder in enumerate(self.image_dirs[1:], 1):
            present = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
            folders[np.isin(names, present)] = index
        return folders

    def __getitem__(self, key: int | tuple[int, int]) -> Any:
        """Run the pipeline on an image. A sampler may add the seed of its augmentation."""
        image, seed = key if isinstance(key, tuple) else (key, None)
        if seed is not None:
            np.random.seed(seed)
        shape = tuple(self.annotations.sizes[image, ::-1].tolist())
        if self.instance_source != "detected":
            found = self.truth.instances(image)
        elif self.detections is not None:
            found, shape = self.detections[image]
        else:
            raise InputError("nothing has been detected yet: use runner_type='mmhoi.HOIRunner'")
        if self.instance_source == "annotated_pairs":
            pairs, labels = self.truth.annotated_pairs(image)
        else:
            pairs = self.pairing(found.labels)
            labels = self.truth.assign(image, found, pairs, self.match_iou)
        if self.invalid is not None:
            objects = np.append(found.labels, NO_OBJECT)[pairs[:, 1]]
            labels = labels._replace(ignored=labels.ignored | self.invalid[objects])
        return self.pipeline(
            {
                "img_id": image,
                "file_name": str(self.annotations.file_names[image]),
                "img_path": self.image_path(image),
                "apply_exif": self.annotations.apply_exif,
                "img_shape": shape,
                "instances": found,
                "bboxes": found.boxes,
                "pairs": pairs,
                **labels._asdict(),
            }
        )


@DATASETS.register_module()
class SceneDataset(HOIDataset):
    """The generated scenes, drawn into the cache on first use."""

    def __init__(self, count: int, blank_objects: bool = False, **settings: Any) -> None:
        settings["data_root"] = str(generated_scenes(count, blank_objects))
        super().__init__(ann_file="annotations.json", **settings)


def _pooled(parts: list[Annotations]) -> Annotations:
    """Join parts. UnRel's overlap, and an image is listed once, as the last part has it."""
    if len(parts) == 1:
        return parts[0]
    joined, later = [], np.array([], dtype=str)
    for part in reversed(parts):
        joined.append(part.select(np.flatnonzero(~np.isin(part.file_names, later))))
        later = np.concatenate([later, part.file_names])
    return Annotations.concatenate(joined[::-1])
