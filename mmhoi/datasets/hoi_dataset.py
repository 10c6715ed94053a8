"""The dataset of every HOI model."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from mmhoi.config_files import Config, MutableConfig
from mmhoi.datasets.image_folders import ImageFolders
from mmhoi.datasets.image_steps import Results
from mmhoi.datasets.live import LiveLabelling
from mmhoi.datasets.scenes import generated_scenes
from mmhoi.datasets.sources import AnnotationSource
from mmhoi.datasets.transforms import LoadImage, PackHOIInputs
from mmhoi.datasets.truth import MATCH_IOU, GroundTruth
from mmhoi.errors import InputError
from mmhoi.files import data_root as default_data_root
from mmhoi.formats.predictions import read_predictions
from mmhoi.io.images import ImageFile
from mmhoi.registry import DATASETS, TRANSFORMS
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.merging import training_vocabulary
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import Vocabulary

if TYPE_CHECKING:
    from mmhoi.perception.cache import CachedInstances, FeatureCache

INSTANCE_SOURCES = ("annotated_pairs", "annotated_boxes", "detected", "detected_live")


@DATASETS.register_module()
class HOIDataset(Dataset):
    """Images with their instances, the pairs to score and the pairs' labels.

    It does not derive from `BaseDataset`, which would pickle a dict for each image. The annotations
    stay flat arrays.

    Args:
        data_root: The base of relative paths; by default ``$MMHOI_DATA``, or ``data``.
        image_dir: The folder of the images, or several to look in.
        parts: Which parts of the split to use.
        instances: ``annotated_pairs`` (true boxes, and only the pairs that interact),
            ``annotated_boxes`` (true boxes, all pairs), ``detected``, or ``detected_live``: by the
            model in every step, after the pipeline, with no cache.
        boxes_file: A predictions file whose boxes replace the detector's.
        merge_iou: True boxes of one class with at least this IoU become one instance.
        ignore_invalid: Do not train the verbs that the vocabulary rules out for a pair's object.
            For models with ``valid_only``, which never score them.
        vocabulary: The model's. Without it, that of these annotations.
        match_iou: A pair gets the verbs of the true pairs that both its boxes match at this IoU.
        cache: The model's feature cache, which supplies detected boxes and encoded features.
        encode: Whether true boxes go through the model's encoder. Without it, no image is read.
        lazy_init: Read only the annotations, until `full_init`.
        source: The fields of `AnnotationSource`.
    """

    may_have_duplicates = True  # One image under two names, which a split must keep together.

    def __init__(
        self,
        pipeline: Sequence[MutableConfig | Callable] = (),
        data_root: str | None = None,
        image_dir: str | Sequence[str] = "",
        parts: Sequence[str] = ("train",),
        instances: str = "annotated_pairs",
        boxes_file: str | None = None,
        merge_iou: float = 1.0,
        ignore_invalid: bool = False,
        vocabulary: Config | None = None,
        match_iou: float = MATCH_IOU,
        cache: "FeatureCache | None" = None,
        encode: bool = True,
        lazy_init: bool = False,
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
        self.merge_iou = merge_iou
        self.match_iou = match_iou
        self.pipeline = Compose(
            [TRANSFORMS.build(step) if isinstance(step, dict) else step for step in pipeline]
        )

        model_vocabulary = None if vocabulary is None else Vocabulary.from_dict(vocabulary)
        parts = [parts] if isinstance(parts, str) else parts
        self.source = AnnotationSource(root, **source)
        duplicate_dirs = self.image_dirs if self.may_have_duplicates else ()
        self.parts = self.source.load(parts, model_vocabulary, duplicate_dirs)
        pooled = _concatenate_parts(list(self.parts.values()))
        self.vocabulary = model_vocabulary or training_vocabulary(pooled)
        self.annotations = pooled.in_vocabulary(self.vocabulary)
        self.pairing = Pairing(self.vocabulary)
        valid = self.annotations.vocabulary.table(True, False).T[:, : len(self.vocabulary.verbs)]
        self.invalid = ~valid if ignore_invalid else None  # (objects + 1, verbs)

        self.live = None
        if self.instance_source == "detected_live":
            self.live = LiveLabelling(self.pairing, match_iou, self.invalid)
        self.apply_profile = cache is None or cache.perception.applies_colour_profiles
        encodes = encode and cache and cache.encodes and self.live is None
        self._cache = cache if self.instance_source == "detected" or encodes else None
        self.origin = self._describe_instances(cache)
        self.reads_pixels = self._cache is not None or any(
            isinstance(step, LoadImage) for step in self.pipeline.transforms
        )
        self._paths = ImageFolders(self.image_dirs, self.annotations.file_names, self.reads_pixels)
        self.cached: CachedInstances | None = None
        if not lazy_init:
            self.full_init()

    def keep_only(self, images: np.ndarray) -> None:
        """Drop all other images, so that `full_init` does not run the detector on them."""
        self.annotations = self.annotations.select(images)
        names = self.annotations.file_names
        self._paths = ImageFolders(self.image_dirs, names, self.reads_pixels)

    def full_init(self) -> None:
        """Index the ground truth, and fill the cache with the images that it lacks."""
        if "truth" in vars(self):
            return
        self.truth = GroundTruth(self.annotations, len(self.vocabulary.verbs), self.merge_iou)
        if self._cache is not None:
            self.cached = self._cache.instances(self.image_files(), self._given_boxes(self._cache))
            self._cache = None  # Data loader workers copy the dataset, and must not copy the model.
        elif self.instance_source == "detected":
            raise InputError(
                "instances='detected' needs a cache: use runner_type='mmhoi.HOIRunner'"
            )

    @property
    def metainfo(self) -> MutableConfig:
        """The class names, each part's annotations, and where the boxes come from."""
        return {
            "classes": self.annotations.vocabulary.objects,
            "verbs": self.annotations.vocabulary.verbs,
            "parts": self.parts,
            "instances": self.origin,
        }

    def __len__(self) -> int:
        return len(self.annotations)

    def image_path(self, image: int) -> str:
        """Return an image's path, whether or not the file exists."""
        return self._paths[image]

    def image_files(self) -> list[ImageFile]:
        """Return the file of each image."""
        shapes = self.annotations.sizes[:, ::-1].tolist()
        apply_exif = self.annotations.apply_exif
        return [
            ImageFile(self.image_path(image), tuple(shape), apply_exif)
            for image, shape in enumerate(shapes)
        ]

    def get_cat_ids(self, image: int) -> list[int]:
        """Return an image's verb-object combinations, for `ClassBalancedDataset`."""
        rows = slice(*self.annotations.interaction_starts[image : image + 2])
        return self.annotations.classes[rows][~self.annotations.ignored[rows]].tolist()

    def __getitem__(self, key: int | tuple[int, int]) -> Results:
        """Run the pipeline on an image. A sampler may add the seed of its augmentation."""
        image = seed_and_index(key)
        if self.cached is None:
            instances = self.truth.instances(image)
            shape = self.annotations.sizes[image, ::-1].tolist()
        else:
            instances, shape = self.cached[image]
        if self.live is not None:
            instances, pairs, labels = self.truth.as_annotated(image)
        elif self.instance_source == "annotated_pairs":
            pairs, labels = self.truth.annotated_pairs(image)
        else:
            pairs = self.pairing(instances.labels)
            labels = self.truth.assign(image, instances, pairs, self.match_iou)
        if self.invalid is not None and self.live is None:
            labels = labels.ignoring(self.invalid, instances.labels, pairs)
        return self.pipeline(
            {
                "img_id": image,
                "file_name": str(self.annotations.file_names[image]),
                "img_path": self.image_path(image),
                "apply_exif": self.annotations.apply_exif,
                "apply_profile": self.apply_profile,
                "live": self.live,
                "img_shape": tuple(shape),
                "instances": instances,
                "bboxes": instances.boxes,
                "pairs": pairs,
                **labels._asdict(),
            }
        )

    def _describe_instances(self, cache: "FeatureCache | None") -> str:
        """Say where the boxes come from, since that alone can change mAP by ten points."""
        if not self.instance_source.startswith("detected"):
            return f"true boxes ({self.instance_source.replace('_', ' ')})"
        file = self.boxes_file and Path(self.boxes_file).name
        return "detected" if cache is None else cache.perception.describe(file)

    def _given_boxes(self, cache: "FeatureCache") -> list[Instances] | None:
        """Return each image's boxes, unless the detector is to find them."""
        if self.instance_source != "detected":
            return [self.truth.instances(image) for image in range(len(self))]
        if self.boxes_file is None:
            return None
        predictions = read_predictions(self.boxes_file)
        labels = join_names(predictions.object_names, self.vocabulary.objects)
        given = []
        for name in self.annotations.file_names.tolist():
            line = predictions.image(name)
            if line is None:
                instances = Instances.from_boxes(np.zeros((0, 4)), np.zeros(0))
            else:
                instances = Instances.from_boxes(line.boxes, labels[line.labels], line.box_scores)
            given.append(cache.perception.select(instances))
        return given


@DATASETS.register_module()
class SceneDataset(HOIDataset):
    """The generated scenes, drawn into the cache on first use."""

    may_have_duplicates = False

    def __init__(self, count: int, blank_objects: bool = False, **settings: Any) -> None:
        settings["data_root"] = str(generated_scenes(count, blank_objects))
        super().__init__(ann_file="annotations.json", **settings)


def seed_and_index(key: int | tuple[int, int]) -> int:
    """Return the image index of a sampler's key. If the key has a seed, seed NumPy with it."""
    if not isinstance(key, tuple):
        return key
    image, seed = key
    np.random.seed(seed)
    return image


def _concatenate_parts(parts: list[Annotations]) -> Annotations:
    """Concatenate parts. UnRel's parts overlap, so each image is taken from its last part."""
    if len(parts) == 1:
        return parts[0]
    kept = []
    later_names = np.array([], dtype=str)
    for part in reversed(parts):
        kept.append(part.select(np.flatnonzero(~np.isin(part.file_names, later_names))))
        later_names = np.concatenate([later_names, part.file_names])
    return Annotations.concatenate(kept[::-1])


@DATASETS.register_module()
class KeptDataset(HOIDataset):
    """Caches each sample in memory, if the pipeline does nothing but pack it."""

    @cached_property
    def _samples(self) -> dict[int, Results] | None:
        only_packs = all(type(step) is PackHOIInputs for step in self.pipeline.transforms)
        return {} if only_packs else None

    def __getitem__(self, key: int | tuple[int, int]) -> Results:
        if self._samples is None:
            return super().__getitem__(key)
        image = key[0] if isinstance(key, tuple) else key
        if image not in self._samples:
            self._samples[image] = super().__getitem__(image)
        return self._samples[image]
