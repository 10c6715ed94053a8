"""HICO-DET's official ``anno_bbox.mat``."""

import numpy as np

from mmhoi.formats.builder import AnnotationBuilder, Box, to_continuous, vocabulary_of
from mmhoi.formats.parsing import LeftOut, matlab_layout
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_vocabulary


def read_hico_mat(
    subsets: list[np.ndarray], actions: np.ndarray | None, left_out: LeftOut
) -> Annotations:
    """Read the struct arrays ``bbox_train``, ``bbox_test``, or both, and ``list_action``."""
    classes = hico_vocabulary().combination_names()
    if actions is not None and {"vname", "nname"} <= set(actions.dtype.names or ()):
        with matlab_layout("list_action"):
            classes = [(str(a["vname"].item()), str(a["nname"].item())) for a in actions.flat]
    builder = AnnotationBuilder(vocabulary_of(classes), apply_exif=False, blemishes=left_out)
    images = (image for subset in subsets for image in subset.flat)
    for number, image in enumerate(images, 1):
        with matlab_layout(f"image number {number}"):
            name = str(image["filename"].item())
        with matlab_layout(f"image {name}"):
            size = image["size"].flat[0]
            builder.add_image(name, _number(size["width"]), _number(size["height"]))
            for hoi in image["hoi"].flat:
                if hoi["invis"].any():
                    left_out["interactions marked invisible, which have no boxes"] += 1
                else:
                    _add_pairs(builder, hoi, classes)
    return builder.build()


def _add_pairs(builder: AnnotationBuilder, hoi: np.void, classes: list[tuple[str, str]]) -> None:
    verb, label = builder.pick(classes, int(hoi["id"].item()), "hoi.id", base=1)
    people = _boxes(hoi["bboxhuman"])
    objects = _boxes(hoi["bboxobject"])
    for person, obj in hoi["connection"].reshape(-1, 2).tolist():
        person_box = builder.pick(people, int(person), "hoi.connection", base=1)
        obj_box = builder.pick(objects, int(obj), "hoi.connection", base=1)
        builder.add_person_pair(verb, label, person_box, obj_box, ("bboxhuman", "bboxobject"))


def _boxes(structs: np.ndarray) -> list[Box]:
    return [
        to_continuous([_number(box[side]) for side in ("x1", "y1", "x2", "y2")])
        for box in structs.flat
    ]


def _number(value: np.ndarray) -> float:
    """Return a Python number, since in the file's uint8, 0 - 1 would be 255. Empty is NaN."""
    return value.item() if value.size else np.nan
