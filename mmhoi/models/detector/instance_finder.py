"""From pictures to the instances that a head sees, in the model's own classes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmhoi.errors import InputError
from mmhoi.models.detector.frozen_detector import FrozenDetector
from mmhoi.models.detector.selection import InstanceSelection
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary, join_names


class InstanceFinder:
    """Runs a detector, or takes given boxes, and adds features if the head reads them."""

    def __init__(
        self, vocabulary: Vocabulary, feature_channels: int, selection: Mapping[str, Any] | None
    ) -> None:
        self.vocabulary = vocabulary
        self.feature_channels = feature_channels
        self.selection = InstanceSelection(**(selection or {}))

    def detect(self, detector: FrozenDetector, images: Sequence[np.ndarray]) -> list[Instances]:
        """Return the instances of BGR pictures."""
        self.check_classes(detector)
        own_labels = join_names(detector.classes, self.vocabulary.objects)
        results = []
        for found in detector(images):
            kept = self.select(replace(found.instances, labels=own_labels[found.instances.labels]))
            wanted = self.feature_channels
            results.append(replace(kept, features=found.describe(kept.boxes)) if wanted else kept)
        return results

    def describe(
        self, detector: Any, images: Sequence[np.ndarray], given: Sequence[Instances]
    ) -> list[Instances]:
        """Add features to given instances. The detector runs only if the head reads them."""
        if not self.feature_channels:
            return list(given)
        found = zip(given, detector(images), strict=True)
        return [replace(own, features=seen.describe(own.boxes)) for own, seen in found]

    def select(self, found: Instances) -> Instances:
        """Apply the thresholds and caps."""
        return self.selection(found, self.vocabulary.subjects)

    def describe_source(self, detector: Any, boxes_file: str | None = None) -> str:
        """Name the detector, or the file of boxes, and the thresholds."""
        name = Path(boxes_file).name if boxes_file else detector.name
        settings = ", ".join(f"{key}={value}" for key, value in asdict(self.selection).items())
        return f"{name} ({settings})"

    def check_classes(self, detector: FrozenDetector) -> None:
        """Refuse a detector that could never find some class that takes part in interactions."""
        used = {*self.vocabulary.subjects, *(thing for _, thing in self.vocabulary.combinations)}
        names = [self.vocabulary.objects[index] for index in sorted(used - {NO_OBJECT})]
        known = join_names(names, detector.classes) >= 0
        missing = [name for name, found in zip(names, known, strict=True) if not found]
        if missing:
            raise InputError(
                f"the detector lacks the annotated class {', '.join(map(repr, missing))}; "
                "fine-tune one with configs/custom/detector.py"
            )
