#!/usr/bin/env python
"""Write the default model's training labels: HICO-DET's `train` and V-COCO's `trainval`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmhoi.files import data_root
from mmhoi.formats import read_annotations, write_annotations
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.merging import merge_pairs
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import Vocabulary

# Any other role is its first word.
VERB_OF_ROLE = {
    **dict.fromkeys(("ski_instr", "surf_instr", "skateboard_instr", "snowboard_instr"), "ride"),
    "sit_instr": "sit_on",
    "look_obj": "inspect",
    "hit_instr": "swing",
    "eat_instr": "hold",
    "lay_instr": "lie_on",
    "talk_on_phone_instr": "talk_on",
    "cut_instr": "cut_with",
    "work_on_computer_instr": "type_on",
    "drink_instr": "drink_with",
}
# To look at one of these is to watch it.
WATCHED = (
    *("person", "dog", "cat", "bird", "horse", "sheep", "cow", "elephant", "bear", "zebra"),
    *("giraffe", "train", "tv", "laptop", "sports_ball", "frisbee", "kite"),
)
LEAST_EXAMPLES = 10  # Of a combination that HICO-DET lacks.
COCO_LONG_SIDE = 640  # V-COCO's pairs files give no sizes.
VCOCO_REPEATS = 5  # They are an eighth of the images, and the more like everyday ones.


def in_hico_names(vcoco: Annotations) -> Annotations:
    """Rename the roles, and keep the combinations that HICO-DET has or that are common."""
    hico, own = hico_vocabulary(), vcoco.vocabulary
    names = [VERB_OF_ROLE.get(role, role.split("_")[0]) for role in own.verbs]
    verbs = join_names(names, hico.verbs)[vcoco.verbs]
    labels = join_names(own.objects, hico.objects)[vcoco.labels]
    objects = labels[vcoco.objects]
    watched = np.isin(objects, join_names(WATCHED, hico.objects))
    verbs[watched & (verbs == hico.verbs.index("inspect"))] = hico.verbs.index("watch")
    found, counts = np.unique(np.stack([verbs, objects], axis=1), axis=0, return_counts=True)
    common = map(tuple, found[counts >= LEAST_EXAMPLES].tolist())
    combinations = tuple(dict.fromkeys([*hico.combinations, *common]))
    vocabulary = Vocabulary(hico.objects, hico.verbs, hico.subjects, combinations)
    renamed = replace(vcoco, vocabulary=vocabulary, verbs=verbs, labels=labels)
    return renamed.select_interactions(renamed.classes >= 0)


def with_unknown(annotations: Annotations, unknown: np.ndarray) -> Annotations:
    """Give each pair, as ignored labels, the (C,) combinations that its dataset never marks."""
    pairs, table = merge_pairs(annotations), annotations.vocabulary.table(unknown, False)
    rows, verbs = np.nonzero(table.T[annotations.labels[pairs.objects]])
    added = {
        "subjects": pairs.subjects[rows],
        "objects": pairs.objects[rows],
        "verbs": verbs,
        "ignored": np.ones(len(rows), bool),
    }
    joined = {key: np.append(getattr(annotations, key), value) for key, value in added.items()}
    order = np.argsort(annotations.box_images[joined["subjects"]], kind="stable")
    ordered: dict[str, Any] = {key: value[order] for key, value in joined.items()}
    return replace(annotations, **ordered)


def repeated(annotations: Annotations, turn: int) -> Annotations:
    """Return a copy whose images have names of their own."""
    return replace(annotations, file_names=np.char.add(f"{turn}/", annotations.file_names))


def write_labels(root: Path, left_out: list[str], out: Path) -> None:
    vcoco = in_hico_names(read_annotations(root / "v-coco/instances_vcoco_trainval.json"))
    vocabulary = vcoco.vocabulary
    verbs = np.array(vocabulary.combinations)[:, 0]
    vcoco = with_unknown(vcoco, ~np.isin(verbs, vcoco.verbs))
    vcoco = vcoco.select(~np.isin(vcoco.file_names, left_out))

    hico = read_annotations(root / "hico_20160224_det/anno_bbox.mat", subset="train")
    hico = replace(hico.in_vocabulary(vocabulary), vocabulary=vocabulary, apply_exif=False)
    hico = with_unknown(hico, np.arange(len(verbs)) >= len(hico_vocabulary().combinations))
    vcoco = replace(vcoco, sizes=np.full_like(vcoco.sizes, COCO_LONG_SIDE))
    copies = [repeated(vcoco, turn) for turn in range(1, VCOCO_REPEATS)]
    write_annotations(Annotations.concatenate([hico, vcoco, *copies]), out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--leave-out", type=Path, metavar="DIR", help="pictures to validate on")
    args = parser.parse_args()
    names = [path.name for path in args.leave_out.iterdir()] if args.leave_out else []
    write_labels(data_root(), names, args.out)
