"""The frozen part of a model: detect boxes, select among them, and encode those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mmhoi.errors import InputError
from mmhoi.perception.crops import CropSelection, Regions
from mmhoi.perception.interfaces import Detections, DetectsBoxes, EncodesBoxes
from mmhoi.perception.selection import InstanceSelection
from mmhoi.perception.tiles import tiles_per_side, with_tiles
from mmhoi.perception.views import view_features
from mmhoi.structures.instances import Instances
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

# From instances, their regions, and a function that embeds (K, 4) boxes, to the embeddings.
ReuseRegions = Callable[[Instances, Regions, Callable[[np.ndarray], np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class Perception:
    """From images to the instances that a head sees, in the model's own classes.

    Attributes:
        crops: Set if the encoder embeds regions of the image.
        precision: The arithmetic of the detector's and the encoder's costly layers.
    """

    vocabulary: Vocabulary
    detector: DetectsBoxes | None
    selection: InstanceSelection
    encoder: EncodesBoxes | None
    crops: CropSelection | None = None
    precision: str = "float32"

    def __call__(
        self, images: Sequence[np.ndarray], given: Sequence[Instances] | None = None
    ) -> list[Instances]:
        """Return the instances of (H, W, 3) BGR images, with their named features.

        Args:
            given: Each image's boxes, in place of the detector's. All of them are used. Labels
                past the vocabulary stand for classes that the model lacks.
        """
        both = zip(images, self.find(images, given), strict=True)
        return [self.encode(image, found) for image, found in both]

    def find(
        self, images: Sequence[np.ndarray], given: Sequence[Instances] | None = None
    ) -> list[Detections]:
        """Return the boxes to encode: all the given ones, or those of the detector's that pass."""
        detections = self.detect(images, given)
        if given is not None:
            return detections
        return [replace(found, instances=self.select(found.instances)) for found in detections]

    def detect(
        self,
        images: Sequence[np.ndarray],
        given: Sequence[Instances] | None = None,
        skips_tile: Callable[[int, np.ndarray], bool] = lambda number, tile: False,
    ) -> list[Detections]:
        """Return the given boxes, or all of the detector's. A class that the model lacks is -1.

        Args:
            skips_tile: Tells from an image's number and a tile's box that it need not be searched.
        """
        if given is not None and not self.reads_maps:
            return [Detections(instances) for instances in given]
        detector = self.required_detector()
        if given is not None:
            both = zip(given, detector(images), strict=True)
            return [Detections(instances, found.maps) for instances, found in both]
        self._check_classes(detector)
        labels = join_names(detector.classes, self.vocabulary.objects)

        def detect(images: Sequence[np.ndarray]) -> list[Detections]:
            return [
                Detections(replace(one.instances, labels=labels[one.instances.labels]), one.maps)
                for one in detector(images)
            ]

        detections = detect(images)
        if not self.selection.tiles:
            return detections
        return [
            self._with_tiles(image, found, detect, partial(skips_tile, number))
            for number, (image, found) in enumerate(zip(images, detections, strict=True))
        ]

    def _with_tiles(
        self,
        image: np.ndarray,
        found: Detections,
        detect: Callable[[Sequence[np.ndarray]], list[Detections]],
        skips: Callable[[np.ndarray], bool],
    ) -> Detections:
        whole = found.instances
        subjects = self.vocabulary.subjects
        count = tiles_per_side(self.select(whole), whole, subjects, image.shape[:2])
        if count == 1:
            return found
        tiled = with_tiles(
            image, whole, subjects, count, lambda tile: detect([tile])[0].instances, skips
        )
        return replace(found, instances=tiled)

    def select(self, found: Instances) -> Instances:
        """Apply the score thresholds, NMS and the limits on the number of boxes."""
        return self.selection(found, self.vocabulary.subjects)

    def encode(
        self,
        image: np.ndarray,
        found: Detections,
        reuse: ReuseRegions | None = None,
        only: np.ndarray | None = None,
    ) -> Instances:
        """Return the instances with the encoder's features.

        Args:
            reuse: Stands between this and the encoder of crops, to spare it known regions.
            only: (P, 2) the pairs that need a crop, if not all. A lone subject is its own object.
        """
        instances = found.instances
        encoder = self.encoder
        if encoder is None:
            return instances
        if self.crops is None:
            return replace(instances, features=encoder(image, instances, found.maps))
        regions, unjudged = self.crops(instances, image.shape[:2])
        if only is not None:
            regions = regions.showing(only)
        embed = partial(encoder.embed_regions, image)
        embedded = reuse(instances, regions, embed) if reuse else embed(regions.boxes)
        features = {"crop": embedded}
        if encoder.pools_patches:
            subjects = self.vocabulary.subjects
            features = view_features(embedded, regions, instances, subjects, encoder.pool_patches)
        features |= {"region": regions.boxes, "crop_of_pair": regions.of_pair.ravel()}
        return replace(instances, features={**features, "unjudged": unjudged})

    @property
    def reads_maps(self) -> bool:
        """Whether the detector runs even where the boxes are given."""
        return self.encoder is not None and self.encoder.reads_maps

    @property
    def applies_colour_profiles(self) -> bool:
        """Whether images are to be converted to sRGB as they are read."""
        return self.detector is None or self.detector.applies_colour_profiles

    def required_detector(self) -> DetectsBoxes:
        """Return the detector, which this model must have."""
        if self.detector is None:
            raise InputError("detecting needs model.detector_checkpoint, or a boxes_file")
        return self.detector

    def describe(self, boxes: str | None = None) -> str:
        """Name the detector, or else the source of the ``boxes``, and the thresholds."""
        return f"{boxes or self.required_detector().name} ({self.selection.describe()})"

    def _check_classes(self, detector: DetectsBoxes) -> None:
        """Refuse a detector that could never find some class that takes part in interactions."""
        used = {*self.vocabulary.subjects, *(obj for _, obj in self.vocabulary.combinations)}
        names = [self.vocabulary.objects[index] for index in sorted(used - {NO_OBJECT})]
        known = join_names(names, detector.classes) >= 0
        if missing := [name for name, found in zip(names, known, strict=True) if not found]:
            raise InputError(
                f"the detector lacks the annotated class {', '.join(map(repr, missing))}; "
                "fine-tune one with configs/custom/detector.py"
            )
