"""How near the exports come to PyTorch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.cached_model import predict, resamples
from benchmarks.vcoco_roles import RoleScorer
from mmhoi.apis.loading import load_checkpoint
from mmhoi.deploy.model import ExportedModel
from mmhoi.export.examples import example_instances
from mmhoi.pictures.io import read_image
from mmhoi.pictures.picture_file import PictureFile
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.predictions import ImagePrediction

INSTANCE_COUNTS = (0, 1, 2, 100)


def compare_map(int8: Path, truth: Annotations, files: Sequence[Path]) -> dict[str, float]:
    """Return the mAP in PyTorch and in int8, and the bootstrap error of their difference."""
    model = load_checkpoint("default", "cpu")
    pictures = [
        PictureFile(str(file), tuple(size[::-1]), truth.apply_exif)
        for file, size in zip(files, truth.sizes.tolist(), strict=True)
    ]
    scorer, maps = RoleScorer(truth, model.vocabulary), []
    for predictions in (predict(model, pictures), predict_exported(int8, pictures)):
        judged = [scorer.judge(*one) for one in enumerate(predictions)]
        draws = [np.arange(len(truth)), *resamples(len(truth))]
        maps.append(np.array([scorer.figures(judged, images)["map"] for images in draws]))
    changes = maps[1] - maps[0]
    return {
        "scored_photographs": len(truth),
        "pytorch/map": maps[0][0],
        "int8/map": maps[1][0],
        "int8/map_change": changes[0],
        "int8/map_change_error": changes[1:].std(),
    }


def predict_exported(folder: Path, pictures: Sequence[PictureFile]) -> list[ImagePrediction]:
    """Return all of an export's interactions in each picture."""
    model = ExportedModel(folder, "cpu")
    return [model.detect([picture.read()])[0] for picture in pictures]


def float32_gap(folder: Path, files: Sequence[Path]) -> float:
    """Return the largest `score_gap` with given boxes, in a landscape and a portrait photograph."""
    models = load_checkpoint("default", "cpu"), ExportedModel(folder, "cpu")
    gaps = []
    for file in {_is_portrait(file): file for file in files}.values():
        picture = read_image(file)
        for count in INSTANCE_COUNTS:
            given = [example_instances(count, picture, models[0].vocabulary)]
            gaps.append(score_gap(*(model.detect([picture], given=given)[0] for model in models)))
    return max(gaps)


def score_gap(first: ImagePrediction, second: ImagePrediction) -> float:
    """Return the largest difference of a score, or 1 if the interactions are not the same."""
    ours, theirs = _scores(first), _scores(second)
    if ours.keys() != theirs.keys():
        return 1.0
    return max((abs(score - theirs[key]) for key, score in ours.items()), default=0.0)


def _scores(found: ImagePrediction) -> dict[tuple[int, ...], float]:
    keys = np.column_stack([found.subjects, found.verbs, found.objects]).tolist()
    return dict(zip(map(tuple, keys), found.scores.tolist(), strict=True))


def _is_portrait(file: Path) -> bool:
    with Image.open(file) as picture:
        return picture.height > picture.width
