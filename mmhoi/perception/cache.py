"""The feature cache: the perception stage sees each image once, on one of the ranks."""

import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from mmengine.dist import all_gather_object, barrier, get_dist_info, get_rank
from mmengine.logging import print_log
from torch.utils.data import DataLoader, Dataset

from mmhoi.files import cache_dir, file_stamp, remove_leftovers
from mmhoi.io.images import ImageFile
from mmhoi.perception.shards import Arrays, Shards, digest
from mmhoi.perception.stage import Perception
from mmhoi.structures.instances import Instances

SHARD_IMAGES = 256
SHARD_SECONDS = 30  # The most work that a kill can cost.
IMAGES_PER_WORKER = 16  # Fewer do not repay starting one.
FEATURE = "feature/"


@dataclass(frozen=True)
class CachedInstances:
    """Each image's instances, with its height and width. It holds no model."""

    shards: Shards

    def __getitem__(self, image: int) -> tuple[Instances, tuple[int, ...]]:
        arrays = self.shards[image]
        features = {n.removeprefix(FEATURE): a for n, a in arrays.items() if n.startswith(FEATURE)}
        instances = Instances(arrays["boxes"], arrays["labels"], arrays["scores"], features)
        return instances, tuple(arrays["shape"].tolist())


def as_arrays(instances: Instances, shape: Sequence[int]) -> Arrays:
    """Return the record that `CachedInstances` reads."""
    features = {FEATURE + name: array for name, array in instances.features.items()}
    own = {name: getattr(instances, name) for name in ("boxes", "labels", "scores")}
    return {**own, **features, "shape": np.array(shape)}


@dataclass(frozen=True)
class FeatureCache:
    """Remembers what a perception stage makes of images.

    Args:
        settings: All that built the stage's detector and encoder, beside their weights.
        batch_size: Images that the detector sees at once, where their shapes agree.
        num_workers: Processes that decode the images meanwhile.
    """

    perception: Perception
    settings: object = None
    batch_size: int = 4
    num_workers: int = 2

    @property
    def encodes(self) -> bool:
        """Whether there is anything to remember about boxes that are given."""
        return self.perception.encoder is not None

    def select(self, found: Instances) -> Instances:
        """Apply the stage's thresholds to another detector's boxes."""
        return self.perception.select(found)

    def instances(
        self, images: Sequence[ImageFile], given: Sequence[Instances] | None = None
    ) -> CachedInstances:
        """Return the images' instances, after making those that are not on disk."""
        boxes = [None] * len(images) if given is None else given
        keys = [_image_key(*both) for both in zip(images, boxes, strict=True)]
        shards = Shards(cache_dir() / "features" / self._stage_key(detects=given is None), keys)
        remove_leftovers(shards.folder)
        # Nodes that share no disk each need every image, and fetch the rest in a second round.
        for turn, turns in (get_dist_info(), _place_on_this_node()):
            missing = shards.missing()
            own = missing[missing % turns == turn].tolist()
            _write(shards, self._perceive(images, given, own), len(own))
            barrier()
            shards.refresh()
        return CachedInstances(shards)

    def _stage_key(self, detects: bool) -> str:
        stage = self.perception
        parts = [stage.required_detector()] if detects or stage.reads_maps else []
        weights = [part.fingerprint() for part in (*parts, stage.encoder, stage.crops) if part]
        weights += [stage.precision] * (stage.precision != "float32")
        classes = stage.vocabulary.objects, stage.vocabulary.subjects
        selection = stage.selection if detects else None
        return digest(repr(["sRGB on white", self.settings, weights, classes, selection])).decode()

    def _perceive(
        self, images: Sequence[ImageFile], given: Sequence[Instances] | None, wanted: list[int]
    ) -> Iterator[tuple[int, Arrays]]:
        loader = DataLoader(
            _Decoded(images, self.perception.applies_colour_profiles),
            batch_size=self.batch_size,
            sampler=wanted,
            num_workers=min(self.num_workers, len(wanted) // IMAGES_PER_WORKER),
            collate_fn=dict,
            generator=torch.Generator(),  # A cold cache must not shift the run's random numbers.
        )
        for batch in loader:
            boxes = None if given is None else [given[position] for position in batch]
            found = self.perception(list(batch.values()), boxes)
            for (position, pixels), instances in zip(batch.items(), found, strict=True):
                yield position, as_arrays(instances, pixels.shape[:2])


@dataclass
class _Decoded(Dataset):
    images: Sequence[ImageFile]
    apply_profile: bool

    def __getitem__(self, position: int) -> tuple[int, np.ndarray]:
        return position, self.images[position].read(self.apply_profile)


def _write(shards: Shards, records: Iterator[tuple[int, Arrays]], count: int) -> None:
    pending: dict[int, Arrays] = {}
    written = time.monotonic()
    try:
        for done, (position, arrays) in enumerate(records, 1):
            pending[position] = arrays
            overdue = time.monotonic() - written > SHARD_SECONDS
            if len(pending) == SHARD_IMAGES or overdue or done == count:
                shard, pending = pending, {}
                shards.add(shard)
                written = time.monotonic()
                print_log(f"Cached the instances of {done}/{count} images", "current")
    finally:
        if pending:
            shards.add(pending)


def _image_key(image: ImageFile, given: Instances | None) -> bytes:
    boxes = given and [array.tobytes() for array in (given.boxes, given.labels, given.scores)]
    return digest(f"{file_stamp(image.path)}:{image.apply_exif}:{image.shape}:{boxes}")


def _place_on_this_node() -> tuple[int, int]:
    """Return this rank's index among those that share its cache folder, and their number."""
    places = all_gather_object((socket.gethostname(), str(cache_dir())))
    own = places[get_rank()]
    return places[: get_rank()].count(own), places.count(own)
