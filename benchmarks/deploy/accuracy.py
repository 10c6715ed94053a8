"""How near the exports come to PyTorch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.photographs import Photographs
from mmhoi.export.check import example_instances
from mmhoi.inference.loading import load_checkpoint, load_predictor
from mmhoi.io.images import read_image
from mmhoi.structures.predictions import ImagePrediction

INSTANCE_COUNTS = (0, 1, 2, 100)


def compare_map(int8: Path, photographs: Photographs) -> dict[str, float]:
    """Return the mAP in float32, and its change in bfloat16 and int8, with a bootstrap error."""
    exported = load_predictor(int8, "cpu")
    found = [exported([image.read()])[0] for image in photographs.images]
    maps = {"exported_int8": photographs.figures_of(found, exported.vocabulary)["map"]}
    exact, maps["bfloat16"], maps["int8"] = (
        photographs.figures(load_checkpoint("default", "cpu", precision))["map"]
        for precision in ("float32", "bfloat16", "int8")
    )
    result = {"scored_photographs": len(found), "float32/map": exact[0]}
    for name, own in maps.items():
        result[f"{name}/map_change"] = own[0] - exact[0]
        result[f"{name}/map_change_error"] = (own - exact)[1:].std()
    return result


def float32_gap(folder: Path, files: Sequence[Path]) -> float:
    """Return the largest `score_gap` with given boxes, in a landscape and a portrait photograph."""
    models = load_predictor("default", "cpu", "float32"), load_predictor(folder, "cpu")
    gaps = []
    for file in {_is_portrait(file): file for file in files}.values():
        image = read_image(file)
        for count in INSTANCE_COUNTS:
            given = [example_instances(count, image, models[0].vocabulary)]
            gaps.append(score_gap(*(model([image], given=given)[0] for model in models)))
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
    with Image.open(file) as image:
        return image.height > image.width
