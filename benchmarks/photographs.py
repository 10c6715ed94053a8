"""How often the default model's best interaction is an annotated one, on real photographs."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data_root
from mmhoi.apis import HOIInferencer, HOIResult
from mmhoi.datasets.formats import read_annotations
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.images import read_image
from mmhoi.structures.vocabulary import join_names

# V-COCO's verbs that HICO-DET has too.
VCOCO_TO_HICO = {
    **{
        f"{verb}_obj": verb
        for verb in ("hold", "hit", "eat", "carry", "throw", "catch", "cut", "kick", "read")
    },
    "sit_instr": "sit_on",
    "ride_instr": "ride",
    "look_obj": "watch",
    "jump_instr": "jump",
    "lay_instr": "lie_on",
    "talk_on_phone_instr": "talk_on",
    "cut_instr": "cut_with",
    "drink_instr": "drink_with",
    # HICO-DET calls all three riding.
    **dict.fromkeys(("ski_instr", "surf_instr", "skateboard_instr", "snowboard_instr"), "ride"),
}
MOST_IMAGES = 200


def run(args: argparse.Namespace) -> dict[str, Any]:
    root, inferencer = data_root(), HOIInferencer()
    datasets = {
        "hico": ([root / "hico_20160224_det/anno_bbox.mat"], root / "hico_20160224_det/images"),
        "vcoco": (sorted(root.glob("v-coco/instances_vcoco_t*.json")), root / "v-coco/images"),
    }
    result: dict[str, Any] = {}
    for name, (files, images) in datasets.items():
        hits = _hits(inferencer, read_annotations(*files, only_images_in=images), images)
        result |= {f"{name}/photographs": len(hits), f"{name}/hits": sum(hits)}
        result[f"{name}/percent"] = 100 * sum(hits) / len(hits)
    return result


def _hits(inferencer: HOIInferencer, truth: Annotations, folder: Path) -> list[bool]:
    """Judge each photograph that has an annotated interaction with a verb that both know."""
    names = [VCOCO_TO_HICO.get(verb.replace(" ", "_"), verb) for verb in truth.vocabulary.verbs]
    shared = join_names([n for n in names if n != "no_interaction"], inferencer.vocabulary.verbs)
    shared, verbs = shared[shared >= 0], join_names(names, inferencer.vocabulary.verbs)[truth.verbs]
    paths, hits = {path.name: path for path in folder.rglob("*.jpg")}, []
    for image in np.unique(truth.interaction_images[np.isin(verbs, shared)])[:MOST_IMAGES]:
        pixels = read_image(paths[truth.file_names[image]], truth.apply_exif)
        (result,) = inferencer(pixels, threshold=0)
        rows = np.flatnonzero(truth.interaction_images == image)
        hits.append(_is_annotated(result, shared, truth, rows, verbs[rows]))
    return hits


def _is_annotated(
    result: HOIResult, shared: np.ndarray, truth: Annotations, rows: np.ndarray, verbs: np.ndarray
) -> bool:
    """The best shared verb, the object's class and both boxes (IoU 0.5) must all be right."""
    found = result.prediction
    for best in np.flatnonzero(np.isin(found.verbs, shared))[:1]:
        subject, thing = found.subjects[best], found.objects[best]
        classes = join_names(truth.vocabulary.objects, result.vocabulary.objects)
        right = (verbs == found.verbs[best]) & (
            classes[truth.object_labels[rows]] == found.labels[thing]
        )
        for own, true in ((subject, truth.subjects), (thing, truth.objects)):
            right &= box_iou(found.boxes[own, None], truth.boxes[true[rows]])[0] >= 0.5
        return bool(right.any())
    return False
