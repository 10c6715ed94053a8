"""Telling UPT's and PViC's released files by their keys, and the models that they hold.

The files state no classes and no settings. Those here are from the authors' code:
https://github.com/fredzzhang/upt and https://github.com/fredzzhang/pvic. PyTorch is not imported.
"""

from collections.abc import Mapping
from typing import Any

from mmhoi.config_files import MutableConfig
from mmhoi.errors import InputError
from mmhoi.structures.coco import COCO_OBJECTS, VCOCO_ROLE_VERBS
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.vocabulary import Vocabulary

WEIGHTS = "model_state_dict"
# The key of each head's last layer, which has a row for each verb.
CLASSIFIERS = {
    "UPTHead": "interaction_head.box_pair_predictor.weight",
    "PViCHead": "binary_classifier.weight",
}
# Only a plain DETR has the first key, and only a ResNet with more than 50 layers the second.
DETR_KEY = "detector.input_proj.weight"
DEEPER_RESNET_KEY = "detector.backbone.0.body.layer3.6.conv1.weight"
RESNET_KEY = "detector.backbone.0.body.conv1.weight"

_FOOD = "banana apple sandwich orange broccoli carrot hot_dog pizza donut cake"
_SEATS = "bench chair couch bed dining_table toilet"
_MOUNTS = "bicycle motorcycle horse elephant"
_NEVER = "stop_sign parking_meter bear zebra couch microwave oven toaster sink vase"
# The objects that their V-COCO models allow for each role. With "not", all but those.
_VCOCO_OBJECTS = {
    "hold_obj": f"not {_NEVER} car airplane bus train traffic_light fire_hydrant giraffe "
    "potted_plant toilet tv clock",
    "sit_instr": f"{_SEATS} {_MOUNTS} backpack handbag suitcase",
    "ride_instr": f"{_MOUNTS} car bus train truck boat",
    "look_obj": f"not {_NEVER} orange carrot bed teddy_bear hair_drier toothbrush",
    "hit_instr": "baseball_bat tennis_racket",
    "hit_obj": "sports_ball",
    "eat_obj": _FOOD,
    "eat_instr": "fork knife spoon",
    "jump_instr": "skis snowboard skateboard surfboard",
    "lay_instr": _SEATS,
    "talk_on_phone_instr": "cell_phone",
    "carry_obj": "person bicycle car dog sheep backpack umbrella handbag suitcase frisbee skis "
    "snowboard sports_ball kite baseball_bat skateboard surfboard tennis_racket bottle wine_glass "
    "cup banana orange donut laptop cell_phone book clock teddy_bear",
    "throw_obj": "frisbee sports_ball",
    "catch_obj": "frisbee sports_ball",
    "cut_instr": "fork knife scissors",
    "cut_obj": f"{_FOOD} person sheep tie skateboard bowl laptop book",
    "work_on_computer_instr": "laptop",
    "ski_instr": "skis",
    "surf_instr": "surfboard",
    "skateboard_instr": "skateboard",
    "drink_instr": "bottle wine_glass cup bowl",
    "kick_obj": "sports_ball",
    "read_obj": "book",
    "snowboard_instr": "snowboard",
}


def released_head(checkpoint: Mapping[str, Any]) -> str | None:
    """Return the type of the head in a file of UPT or PViC, and None for any other checkpoint."""
    weights = checkpoint.get(WEIGHTS)
    if not isinstance(weights, Mapping):
        return None
    return next((head for head, key in CLASSIFIERS.items() if key in weights), None)


def released_model(checkpoint: Mapping[str, Any], head: str, source: object) -> MutableConfig:
    """Return the model of such a file, as our own checkpoints store theirs."""
    weights = checkpoint[WEIGHTS]
    if not (DETR_KEY in weights and RESNET_KEY in weights) or DEEPER_RESNET_KEY in weights:
        # A ResNet-101 could be built, but its keys do not tell whether it is the dilated one.
        raise InputError(
            f"{source}: its detector is not DETR with ResNet-50, the only one that is read from "
            "UPT's and PViC's files"
        )
    is_upt = head == "UPTHead"
    threshold = 0.2 if is_upt else 0.05
    return {
        "vocabulary": _vocabulary(weights[CLASSIFIERS[head]], source).to_dict(),
        "detector": {"type": "OriginalDETR", "clip_boxes": not is_upt},
        "detector_classes": COCO_OBJECTS,
        "instances": {
            "subject_threshold": threshold,
            "object_threshold": threshold,
            "nms_iou": 1,  # The detector has done that.
            "max_per_class": 15,
            "min_per_kind": 3,
            "max_per_kind": 15,
        },
        "encoder": {"type": "GridFeatures", "mean_only": is_upt},
        "head": {"type": head},
        "valid_only": True,
        "box_score_power": 2.8,
    }


def _vocabulary(classifier: object, source: object) -> Vocabulary:
    shape = tuple(getattr(classifier, "shape", ()))
    for vocabulary in (hico_vocabulary(), _vcoco_vocabulary()):
        if shape[:1] == (len(vocabulary.verbs),):
            return vocabulary
    raise InputError(
        f"{source}: names no classes, and its classifier, of the shape {shape}, has neither "
        "HICO-DET's 117 verbs nor V-COCO's 24 roles"
    )


def _vcoco_vocabulary() -> Vocabulary:
    verbs = tuple(verb for verb in VCOCO_ROLE_VERBS if verb in _VCOCO_OBJECTS)
    combinations = []
    for verb, role in enumerate(verbs):
        listed = {word.replace("_", " ") for word in _VCOCO_OBJECTS[role].split()}
        allowed = set(COCO_OBJECTS) - listed if "not" in listed else listed
        combinations += [(verb, obj) for obj, name in enumerate(COCO_OBJECTS) if name in allowed]
    return Vocabulary(COCO_OBJECTS, verbs, (COCO_OBJECTS.index("person"),), tuple(combinations))
