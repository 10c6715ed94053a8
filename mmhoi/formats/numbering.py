"""The class names behind the numeric ids in the files of PPDM and QPIC."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.options import ReadOptions
from mmhoi.formats.parsing import parse_json, reading, typed
from mmhoi.formats.vcoco_numbering import ORDERS, VERBS, whose_order
from mmhoi.structures.coco import COCO_NAME_OF_ID
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.names import NameTable
from mmhoi.structures.vocabulary import Vocabulary

ASK_FOR_NAMES = (
    "Name its classes with --names FILE, a file such as "
    '{"objects": {"1": "person", "2": "cup"}, "verbs": {"1": "hold"}}, '
    "or say with --verbs hico or --verbs vcoco that they are a benchmark's"
)
_IMAGE_NAMES = {
    "hico": re.compile(r"HICO_(train|test)2015_\d", re.IGNORECASE),
    "vcoco": re.compile(r"COCO_((train|val|test)20\d\d_)?\d", re.IGNORECASE),
}


class _Names(Struct):
    objects: dict[int, str]
    verbs: dict[int, str]


@dataclass(frozen=True)
class Numbering:
    """The name of each number. ``dataset`` is "hico", "vcoco", or None for the user's own."""

    dataset: str | None
    objects: Mapping[int, str]
    verbs: Mapping[int, str]

    def vocabulary(self) -> Vocabulary:
        """Return the classes, in their usual order."""
        if self.dataset == "hico":
            return hico_vocabulary()
        objects = NameTable(self.objects.values()).names
        verbs = NameTable(self.verbs.values()).names
        return Vocabulary(tuple(objects), tuple(verbs), (), ())


def numbering_of(
    file_names: Sequence[str], options: ReadOptions, pairs: Iterable[tuple[int, int | None]]
) -> Numbering:
    """Return the numbering that the options name, or else that of the images' benchmark.

    Args:
        pairs: The numbers of verbs and of their objects' classes. They show whose V-COCO it is.
    """
    if options.names:
        return _read_names(options.names)
    datasets = (
        dataset for dataset, pattern in _IMAGE_NAMES.items() if all(map(pattern.search, file_names))
    )
    match options.verbs or next(datasets, None):
        case "hico":
            return Numbering("hico", COCO_NAME_OF_ID, dict(enumerate(hico_vocabulary().verbs, 1)))
        case "vcoco":
            named = ((verb, COCO_NAME_OF_ID.get(obj or 0)) for verb, obj in pairs)
            return _vcoco_numbering(whose_order(named))
        case str(order):
            return _vcoco_numbering(order)
    raise InputError(
        "has numbers for its classes, and images that are not all HICO-DET's or V-COCO's. "
        + ASK_FOR_NAMES
    )


def contiguous(numbering: Numbering) -> Numbering:
    """Return the numbering of QPIC's predictions: from 0, with no gaps."""
    objects = dict(enumerate(numbering.objects.values()))
    verbs = dict(enumerate(numbering.verbs.values()))
    return Numbering(numbering.dataset, objects, verbs)


def _vcoco_numbering(order: str) -> Numbering:
    return Numbering("vcoco", COCO_NAME_OF_ID, {ORDERS[order].index(verb): verb for verb in VERBS})


def _read_names(path: PathLike) -> Numbering:
    with reading(path) as file:
        names = typed(parse_json(file.read_bytes()), _Names, "is not names by number")
    return Numbering(None, dict(sorted(names.objects.items())), dict(sorted(names.verbs.items())))
