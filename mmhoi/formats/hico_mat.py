"""HICO-DET's official ``anno_bbox.mat``."""

from typing import Any

from mmhoi.formats.builder import AnnotationBuilder, Box, continuous, vocabulary_of
from mmhoi.formats.parsing import LeftOut, matlab_layout
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_vocabulary


def read_hico_mat(subsets: list[Any], actions: Any, left_out: LeftOut) -> Annotations:
    """Read the struct arrays ``bbox_train``, ``bbox_test``, or both, and ``list_action``."""
    classes = hico_vocabulary().combination_names()
    if actions is not None and {"vname", "nname"} <= set(actions.dtype.names or ()):
        with matlab_layout("list_action"):
            classes = [(str(a["vname"].item()), str(a["nname"].item())) for a in actions.flat]
    builder = AnnotationBuilder(vocabulary_of(classes), apply_exif=False)
    images = (image for subset in subsets for image in subset.flat)
    for number, image in enumerate(images, 1):
        with matlab_layout(f"image number {number}"):
            name = str(image["filename"].item())
        with matlab_layout(f"image {name}"):
            size = image["size"].flat[0]
            builder.add_image(name, size["width"].item(), size["height"].item())
            for hoi in image["hoi"].flat:
                if hoi["invis"].any():
                    left_out["interactions marked invisible, which have no boxes"] += 1
                else:
                    _add_pairs(builder, hoi, classes)
    return builder.build()


def _add_pairs(builder: AnnotationBuilder, hoi: Any, classes: list[tuple[str, str]]) -> None:
    verb, label = builder.pick(classes, int(hoi["id"].item()), "hoi.id", base=1)
    people, things = _boxes(hoi["bboxhuman"]), _boxes(hoi["bboxobject"])
    for person, thing in hoi["connection"].reshape(-1, 2).tolist():
        person_box = builder.pick(people, int(person), "hoi.connection", base=1)
        thing_box = builder.pick(things, int(thing), "hoi.connection", base=1)
        builder.add_person_pair(verb, label, person_box, thing_box, ("bboxhuman", "bboxobject"))


def _boxes(structs: Any) -> list[Box]:
    # item() leaves uint8 behind, in which 0 - 1 would be 255.
    return [
        continuous([box[side].item() for side in ("x1", "y1", "x2", "y2")]) for box in structs.flat
    ]
