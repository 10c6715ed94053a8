"""The input of V-COCO's official evaluator: a pickled list with a dict for each detection.

Unpickling can run code, so the second half of this file is an unpickler that builds only plain
data.
"""

import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mmhoi.errors import InputError
from mmhoi.formats.parsing import LeftOut, reading, typed
from mmhoi.formats.predictions import PairRows, predictions_of_pairs
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.coco import VCOCO_ROLE_VERBS, VCOCO_ROLES
from mmhoi.structures.image_names import coco_id
from mmhoi.structures.predictions import Predictions
from mmhoi.structures.vocabulary import NO_OBJECT

_KEYS = (*(f"{action}_agent" for action in VCOCO_ROLES), *VCOCO_ROLE_VERBS)
_INCLUSIVE = (0, 0, 1, 1)  # Added to inclusive pixel indices, it gives continuous corners.


def read_vcoco_pickle(path: Path, truth: Annotations, left_out: LeftOut) -> Predictions:
    """Read the file as data. It has no object classes, so all get the class "object"."""
    with reading(path):
        records = typed(load_plain_pickle(path), list, "is not a list of detections")
        if not all(isinstance(r, dict) and "image_id" in r and "person_box" in r for r in records):
            raise InputError("is not V-COCO's list of dicts with image_id and person_box")
        records = [record for record in records if "filler" not in record]
        unknown = set().union(*records) - {*_KEYS, "image_id", "person_box"}
        left_out["keys that are no action or role of V-COCO"] += len(unknown)
        images = _image_indices([record["image_id"] for record in records], truth)
        people = _as_array([record["person_box"] for record in records], 4, "person_box")
        columns = [_detections(records, verb) for verb in range(len(_KEYS))]
    record_ids, verbs, values = map(np.concatenate, zip(*columns, strict=True))
    boxes = values[:, :4]
    objectless = np.isnan(boxes).all(axis=1) | ~boxes.any(axis=1)  # The official code takes both.
    pairs = PairRows(
        images=images[record_ids],
        subject_boxes=people[record_ids] + _INCLUSIVE,
        object_boxes=boxes + _INCLUSIVE,
        labels=np.where(objectless, NO_OBJECT, 1),
        verbs=verbs,
        scores=values[:, 4],
    )
    verb_names = (*VCOCO_ROLES, *VCOCO_ROLE_VERBS)
    return predictions_of_pairs(pairs, truth, ("person", "object"), verb_names, path)


def _image_indices(ids: list[object], truth: Annotations) -> np.ndarray:
    index = {coco_id(name): n for n, name in enumerate(truth.file_names.tolist())}
    numbers = typed([n[0] if isinstance(n, list) and n else n for n in ids], list[int], "image_id")
    for number in sorted(set(numbers) - set(index)):
        raise InputError(f"image_id {number}: the truth has no image of this number")
    return np.array([index[number] for number in numbers], np.int64)


def _detections(records: list[dict[str, object]], verb: int) -> tuple[np.ndarray, ...]:
    """Return the record index, the verb, and the box with its score, for one verb's detections.

    A NaN score means no detection.
    """
    key = _KEYS[verb]
    is_agent = verb < len(VCOCO_ROLES)
    record_ids = np.array([n for n, record in enumerate(records) if key in record], np.int64)
    values = _as_array([records[n][key] for n in record_ids.tolist()], 1 if is_agent else 5, key)
    if is_agent:  # It has a score and no object box.
        values = np.pad(values, ((0, 0), (4, 0)))
    kept = ~np.isnan(values[:, 4])
    return record_ids[kept], np.full(kept.sum(), verb), values[kept]


def _as_array(values: list[object], width: int, field: str) -> np.ndarray:
    try:
        return np.array(values, float).reshape(len(values), width)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{field}: is not {width} number(s) in every record") from None


def load_plain_pickle(path: Path) -> object:
    """Return the lists, dicts, text and numbers of a pickle. NumPy's become Python's."""
    with path.open("rb") as file:
        try:
            return _PlainUnpickler(file, encoding="latin-1").load()
        except InputError:
            raise
        except Exception as error:  # A damaged pickle raises any type.
            raise InputError(f"is not a pickle of plain data, or is cut off ({error})") from None


class _DictStub(dict):
    """Stands in for the dict classes of other projects."""

    def __init__(self, *_: object) -> None:
        super().__init__()


class _DtypeStub:
    """Stands in for `numpy.dtype`, whose own pickled state can describe pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biuf":
            raise InputError(f"holds an array of {self.dtype}, not of numbers")

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _ArrayStub(list):
    """Stands in for `numpy.ndarray`: a flat list of its numbers."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple) -> None:
        self[:] = _decode_numbers(state[-1], state[-3])


def _decode_numbers(data: bytes | str, dtype: _DtypeStub, *_: object) -> list[float]:
    if isinstance(data, str):  # Python 2 wrote bytes as text.
        data = data.encode("latin-1")
    return np.frombuffer(data, dtype.dtype).tolist()


_SUBSTITUTES: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("CacheTemplate", "defaultdict", "OrderedDict"), _DictStub),
    **dict.fromkeys(("ndarray", "_reconstruct"), _ArrayStub),
    **dict.fromkeys(("list", "float", "int"), _DictStub),  # As the factory of a defaultdict.
    "dtype": _DtypeStub,
    "_frombuffer": _decode_numbers,
    "scalar": lambda dtype, data: _decode_numbers(data, dtype)[0],
    "encode": lambda text, _: text,  # How protocol 2 spells bytes.
    "bytes": lambda: "",
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., object]:
        if name not in _SUBSTITUTES:
            raise InputError(f"holds {module}.{name}, which is not plain data; nothing was run")
        # A new function each time: a pickle can set attributes on whatever it is handed.
        return lambda *arguments: _SUBSTITUTES[name](*arguments)
