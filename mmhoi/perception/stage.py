"""The one place where detecting, selecting and encoding are put together."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mmhoi.errors import InputError
from mmhoi.perception.detections import Detections
from mmhoi.perception.selection import InstanceSelection
from mmhoi.structures.instances import Instances
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

if TYPE_CHECKING:
    from mmhoi.perception.detectors import BoxDetector
    from mmhoi.perception.encoders import Encoder

# Gets a picture's place in its batch and all its boxes; returns those to go on, with `tracks`.
Tracker = Callable[[int, Instances], Instances]


@dataclass(frozen=True)
class Perception:
    """From pictures to the instances that a head sees, in the model's own classes."""

    vocabulary: Vocabulary
    detector: "BoxDetector | None"
    selection: InstanceSelection
    encoder: "Encoder | None"

    def __call__(
        self,
        pictures: Sequence[np.ndarray],
        given: Sequence[Instances] | None = None,
        track: Tracker | None = None,
        recall: Callable[..., np.ndarray] | None = None,
    ) -> list[Instances]:
        """Return the instances of (H, W, 3) BGR pictures, with their named features.

        Args:
            given: Each picture's boxes, in place of the detector's. All of them are used. Labels
                past the vocabulary stand for classes that the model lacks.
            recall: A `Recall` that first gets the picture's place in the batch.
        """
        detections = self.detect(pictures) if given is None else self._given(pictures, given)
        results = []
        for index, (picture, found) in enumerate(zip(pictures, detections, strict=True)):
            instances = found.instances if track is None else track(index, found.instances)
            if given is None:
                instances = self.select(instances)
            if self.encoder is not None:
                memory = {"recall": partial(recall, index)} if recall and self.recalls else {}
                features = self.encoder(picture, instances, found.maps, **memory)
                instances = replace(instances, features=features)
            results.append(instances)
        return results

    def detect(self, pictures: Sequence[np.ndarray]) -> list[Detections]:
        """Return all of the detector's boxes. Those of a class that the model lacks get -1."""
        detector = self.required_detector()
        self._check_classes(detector)
        labels = join_names(detector.classes, self.vocabulary.objects)
        return [
            replace(one, instances=replace(one.instances, labels=labels[one.instances.labels]))
            for one in detector(pictures)
        ]

    def select(self, found: Instances) -> Instances:
        """Apply the thresholds and caps."""
        return self.selection(found, self.vocabulary.subjects)

    @property
    def reads_maps(self) -> bool:
        """Whether the detector runs even where the boxes are given."""
        return self.encoder is not None and self.encoder.reads_maps

    @property
    def recalls(self) -> bool:
        """Whether the encoder can be spared a second look at a pair in a video."""
        forward = self.encoder and self.encoder.forward
        return forward is not None and "recall" in inspect.signature(forward).parameters

    def required_detector(self) -> "BoxDetector":
        """Return the detector, which this model must have."""
        if self.detector is None:
            raise InputError("detecting needs model.detector_checkpoint, or a boxes_file")
        return self.detector

    def describe(self, boxes: str | None = None) -> str:
        """Name the detector, or else the source of the ``boxes``, and the thresholds."""
        settings = ", ".join(f"{key}={value}" for key, value in asdict(self.selection).items())
        return f"{boxes or self.required_detector().name} ({settings})"

    def _given(
        self, pictures: Sequence[np.ndarray], given: Sequence[Instances]
    ) -> list[Detections]:
        if not self.reads_maps:
            return [Detections(instances) for instances in given]
        detections = zip(given, self.required_detector()(pictures), strict=True)
        return [Detections(instances, found.maps) for instances, found in detections]

    def _check_classes(self, detector: "BoxDetector") -> None:
        """Refuse a detector that could never find some class that takes part in interactions."""
        used = {*self.vocabulary.subjects, *(thing for _, thing in self.vocabulary.combinations)}
        names = [self.vocabulary.objects[index] for index in sorted(used - {NO_OBJECT})]
        known = join_names(names, detector.classes) >= 0
        if missing := [name for name, found in zip(names, known, strict=True) if not found]:
            raise InputError(
                f"the detector lacks the annotated class {', '.join(map(repr, missing))}; "
                "fine-tune one with configs/custom/detector.py"
            )
