"""Filling the feature cache, with the work shared among the ranks."""

import socket
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object, barrier, get_dist_info, get_rank
from mmengine.logging import print_log

from mmhoi.datasets.formats.predictions import read_predictions
from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.engine.feature_cache import FeatureCache, digest
from mmhoi.errors import InputError
from mmhoi.files import cache_dir, file_stamp
from mmhoi.models import HOIDetector
from mmhoi.structures.images import check_size, read_image
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import join_names

SHARD_IMAGES = 256
SHARD_SECONDS = 30  # The most work that a kill can cost.


def attach_detections(dataset: HOIDataset, model: HOIDetector) -> FeatureCache:
    """Detect in the images that the cache lacks, and let the dataset read from it."""
    if model.detector is None and (dataset.boxes_file is None or model.finder.feature_channels):
        raise InputError("instances='detected' needs model.detector_checkpoint, or a boxes_file")
    if model.detector is not None and dataset.boxes_file is None:
        model.finder.check_classes(model.detector)
    folder = cache_dir() / "features" / _cache_key(dataset, model)
    keys = [_image_key(dataset, image) for image in range(len(dataset))]
    cache = FeatureCache(folder, keys, model.finder.feature_channels)
    # Nodes that share no disk each need every image, and fetch the rest in a second round.
    for turn, turns in (get_dist_info(), _place_on_this_node()):
        missing = cache.missing()
        _fill(cache, dataset, model, missing[missing % turns == turn].tolist())
        barrier()
        cache.refresh()
    dataset.detections = cache
    return cache


def describe_instances(dataset: HOIDataset, model: HOIDetector) -> str:
    """Say where a dataset's boxes come from, since they alone move mAP by ten points."""
    if dataset.instance_source != "detected":
        return f"true boxes ({dataset.instance_source.replace('_', ' ')})"
    return model.finder.describe_source(model.detector, dataset.boxes_file)


def _place_on_this_node() -> tuple[int, int]:
    """Return this rank's index among those that share its cache folder, and their number."""
    places = all_gather_object((socket.gethostname(), str(cache_dir())))
    own = places[get_rank()]
    return places[: get_rank()].count(own), places.count(own)


def _fill(cache: FeatureCache, dataset: HOIDataset, model: HOIDetector, images: list[int]) -> None:
    pending: list[tuple[int, Instances, tuple[int, ...]]] = []
    written = time.monotonic()
    for done, entry in enumerate(_extract(dataset, model, images), 1):
        pending.append(entry)
        overdue = time.monotonic() - written > SHARD_SECONDS
        if len(pending) == SHARD_IMAGES or overdue or done == len(images):
            cache.add(*zip(*pending, strict=True))
            pending, written = [], time.monotonic()
            print_log(f"Cached the instances of {done}/{len(images)} images", "current")


def _extract(
    dataset: HOIDataset, model: HOIDetector, images: Sequence[int]
) -> Iterator[tuple[int, Instances, tuple[int, ...]]]:
    annotations, finder = dataset.annotations, model.finder
    detector: Any = model.detector
    given = read_predictions(dataset.boxes_file) if dataset.boxes_file and images else None
    for image in images:
        path = dataset.image_path(image)
        pixels = read_image(path, annotations.apply_exif)
        check_size(pixels.shape[:2], tuple(annotations.sizes[image, ::-1]), path)
        if given is None:
            (found,) = finder.detect(detector, [pixels])
        else:
            boxes = _given_instances(given, str(annotations.file_names[image]), model)
            (found,) = finder.describe(detector, [pixels], [finder.select(boxes)])
        yield image, found, pixels.shape[:2]


def _given_instances(predictions: Any, file_name: str, model: HOIDetector) -> Instances:
    line = predictions.image(file_name)
    if line is None:
        return Instances.from_boxes(np.zeros((0, 4)), np.zeros(0, np.int64))
    labels = join_names(predictions.object_names, model.vocabulary.objects)[line.labels]
    return Instances.from_boxes(line.boxes, labels, line.box_scores)


def _cache_key(dataset: HOIDataset, model: HOIDetector) -> str:
    """Name everything but the images that the cached instances depend on."""
    finder, vocabulary = model.finder, model.vocabulary
    boxes = dataset.boxes_file and file_stamp(dataset.boxes_file)
    settings = [finder.selection, finder.feature_channels, vocabulary.objects, vocabulary.subjects]
    if (detector := model.detector) is not None:
        settings += [detector.config, detector.classes, detector.scale, detector.fingerprint()]
    return digest(repr([*settings, boxes])).decode()


def _image_key(dataset: HOIDataset, image: int) -> bytes:
    path, annotations = Path(dataset.image_path(image)), dataset.annotations
    if not path.is_file():
        raise InputError(f"{path}: no such picture")
    return digest(f"{file_stamp(path)}:{annotations.apply_exif}:{annotations.sizes[image]}")
