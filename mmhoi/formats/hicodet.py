"""The JSON files of the hicodet repository (``instances_test2015.json``)."""

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.formats.blemishes import is_hico_det
from mmhoi.formats.builder import AnnotationBuilder, Box, to_continuous, vocabulary_of
from mmhoi.formats.parsing import LeftOut, typed
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import hico_vocabulary


class _File(Struct):
    annotation: list[object]
    filenames: list[str]
    size: list[tuple[float, float]]
    correspondence: list[tuple[int, int, int]] = []  # Class, object and verb.
    objects: list[str] = []
    verbs: list[str] = []


class _Pairs(Struct):
    boxes_h: list[Box]
    boxes_o: list[Box]
    hoi: list[int]  # `object` is in COCO's order in an older release, so only this is read.


def read_hicodet(data: object, left_out: LeftOut) -> Annotations:
    """Read parsed JSON with 0-based classes and 1-based boxes."""
    file = typed(data, _File)
    if not len(file.annotation) == len(file.filenames) == len(file.size):
        raise InputError("annotation, filenames and size differ in length")
    classes = _classes(file)
    blemishes = left_out if is_hico_det(file.filenames) else None
    builder = AnnotationBuilder(vocabulary_of(classes), apply_exif=False, blemishes=blemishes)
    for name, size, record in zip(file.filenames, file.size, file.annotation, strict=True):
        builder.add_image(name, *size)
        pairs = builder.typed(record, _Pairs, "annotation")
        builder.check_lengths(boxes_h=pairs.boxes_h, boxes_o=pairs.boxes_o, hoi=pairs.hoi)
        for person, obj, hoi in zip(pairs.boxes_h, pairs.boxes_o, pairs.hoi, strict=True):
            verb, label = builder.pick(classes, hoi, "hoi")
            builder.add_person_pair(
                verb, label, to_continuous(person), to_continuous(obj), ("boxes_h", "boxes_o")
            )
    return builder.build()


def _classes(file: _File) -> list[tuple[str, str]]:
    """Return the verb and the object of each ``hoi``: the file's own, unless it is HICO-DET's."""
    hico = hico_vocabulary()
    same_verbs = not file.verbs or sorted(file.verbs) == list(hico.verbs)
    if same_verbs and len(file.correspondence) in (0, len(hico.combinations)):
        return hico.combination_names()
    try:
        table = {hoi: (file.verbs[v], file.objects[o]) for hoi, o, v in file.correspondence}
        return [table[hoi] for hoi in range(max(len(table), 1))]
    except LookupError:
        raise InputError(
            "does not have HICO-DET's classes, so it must name its own: list `objects` and "
            "`verbs`, and in `correspondence` the class, object and verb of each class from 0 on"
        ) from None
