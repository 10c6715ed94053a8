"""HICO-DET's mAP, for any dataset: its classes are the truth's combinations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmhoi.errors import InputError
from mmhoi.evaluation.alignment import AlignedPredictions
from mmhoi.evaluation.average_precision import (
    ARANGE_GRID,
    MATLAB_GRID,
    Ranking,
    percent_means,
    rank,
)
from mmhoi.evaluation.matching import match_pairs
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import look_up_cells, rank_in_group
from mmhoi.structures.hico import (
    ImageLabels,
    has_hico_classes,
    hico_class_ids,
    hico_vocabulary,
    unseen_classes,
)
from mmhoi.structures.image_names import ImageIndex
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import Vocabulary

PROTOCOLS = {"official": MATLAB_GRID, "qpic": ARANGE_GRID}
RARE_BELOW = 10  # A class with fewer training pairs is rare.
QPIC_MAX_PER_IMAGE = 100


@dataclass(frozen=True, eq=False)
class HicoResult:
    """The truth, the detections that the protocol keeps, and their C classes' APs.

    Attributes:
        matches: (D,) each detection's true interaction, or ``NO_MATCH``.
        ranking: That of the default mode.
        known_ranking: That of the Known Object mode, or None without image labels.
        grid: The recalls at which the protocol takes the precision.
    """

    truth: Annotations
    detections: AlignedPredictions
    matches: np.ndarray
    ranking: Ranking
    known_ranking: Ranking | None
    grid: np.ndarray

    @cached_property
    def default(self) -> np.ndarray:
        """(C,) AP from 0 to 1; NaN for a class with no true pair."""
        return self.ranking.eleven_point_ap(self.grid)

    @cached_property
    def known_object(self) -> np.ndarray | None:
        """Likewise, or None without image labels."""
        return self.known_ranking.eleven_point_ap(self.grid) if self.known_ranking else None

    def summary(self, zero_shot: str | None = None) -> dict[str, float]:
        """Return the mAP of each mode and group of classes, in percent."""
        groups = class_groups(self.truth.vocabulary, zero_shot)
        return mean_aps(self.default, self.known_object, groups)


def class_groups(vocabulary: Vocabulary, zero_shot: str | None) -> dict[str, np.ndarray]:
    """Return the (C,) mask of each group that has an mAP of its own."""
    groups = {"full": np.ones(len(vocabulary.combinations), bool)}
    counts = train_counts(vocabulary)
    if counts is not None:
        groups |= {"rare": counts < RARE_BELOW, "non_rare": counts >= RARE_BELOW}
    if zero_shot is not None:
        unseen = unseen_classes(vocabulary, zero_shot)
        groups |= {"unseen": unseen, "seen": ~unseen}
    return groups


def mean_aps(
    default: np.ndarray, known_object: np.ndarray | None, groups: dict[str, np.ndarray]
) -> dict[str, float]:
    """Return `HicoResult.summary`, from the classes' APs in the two modes."""
    return {
        f"hico/{mode}{group}": mean
        for mode, precisions in (("", default), ("ko_", known_object))
        if precisions is not None
        for group, mean in percent_means(precisions, groups).items()
    }


def score_hico(
    truth: Annotations,
    detections: AlignedPredictions,
    protocol: str = "official",
    image_labels: ImageLabels | None = None,
) -> HicoResult:
    """Match and rank the detections once, for both modes."""
    if protocol not in PROTOCOLS:
        raise InputError(f"{protocol!r} is no protocol; choose from {', '.join(PROTOCOLS)}")
    if protocol == "qpic":
        detections = _apply_qpic_protocol(truth, detections)
    matches = match_pairs(detections, detections.classes, truth, truth.classes)
    num_classes = len(truth.vocabulary.combinations)
    ranking = rank(
        detections.classes, detections.scores, matches, truth.classes, truth.ignored, num_classes
    )
    known_ranking = None
    if image_labels is not None:
        shown = _objects_shown(truth, detections.vocabulary, image_labels)
        object_is_shown = look_up_cells(shown, detections.images, detections.object_labels)
        known_ranking = ranking.only(object_is_shown)
    return HicoResult(truth, detections, matches, ranking, known_ranking, PROTOCOLS[protocol])


def train_counts(vocabulary: Vocabulary) -> np.ndarray | None:
    """Return the (C,) counts that decide the rare set: on HICO-DET, always the official one."""
    if has_hico_classes(vocabulary):
        official_counts = np.array([*(hico_vocabulary().train_counts or ()), 0])
        return official_counts[hico_class_ids(vocabulary)]
    return None if vocabulary.train_counts is None else np.array(vocabulary.train_counts)


def _apply_qpic_protocol(truth: Annotations, detections: AlignedPredictions) -> AlignedPredictions:
    """Keep the top 100 of each image that has boxes.

    QPIC's 1-based boxes with +1 in their widths have the IoU of our continuous ones.
    """
    has_boxes = np.diff(truth.box_starts) > 0
    detections = detections.select((detections.classes >= 0) & has_boxes[detections.images])
    order = np.lexsort((-detections.scores, detections.images))
    return detections.select(order[rank_in_group(detections.images) < QPIC_MAX_PER_IMAGE])


def _objects_shown(truth: Annotations, vocabulary: Vocabulary, labels: ImageLabels) -> np.ndarray:
    """Return (images, objects + 1) flags. An object that HICO lacks counts as shown."""
    rows = ImageIndex(labels.file_names).positions(truth.file_names.tolist())
    for name in truth.file_names[rows < 0]:
        raise InputError(f"image {name}: is not in the image labels of this subset")
    columns = join_names([*vocabulary.objects, ""], hico_vocabulary().objects)
    return np.pad(labels.shown[rows], ((0, 0), (0, 1)), constant_values=True)[:, columns]
