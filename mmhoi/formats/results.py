"""Reading predictions of any layout: ours, and those that other projects write."""

import re
from pathlib import Path

from mmhoi.files import PathLike
from mmhoi.formats.all_boxes import read_all_boxes
from mmhoi.formats.options import ReadOptions
from mmhoi.formats.parsing import LeftOut, left_out_messages, parse_json, reading
from mmhoi.formats.ppdm_results import read_ppdm_results
from mmhoi.formats.predictions import read_predictions
from mmhoi.formats.vcoco_pickle import read_vcoco_pickle
from mmhoi.notices import notify
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.predictions import Predictions


def layout_of(path: PathLike) -> str:
    """Return "all_boxes", "pickle", "ppdm" or "mmhoi", from the first bytes."""
    if Path(path).is_dir():
        return "all_boxes"
    with reading(path) as checked:
        if not checked.is_file():  # A pipe cannot be read twice.
            return "mmhoi"
        with checked.open("rb") as file:
            head = file.read(2**16).replace(b"\0", b"")  # So that keys show in UTF-16 too.
    if head.startswith(b"MATLAB") or checked.suffix.lower() == ".mat":
        return "all_boxes"
    if head.startswith((b"\x80", b"(l")) or checked.suffix.lower() in (".pkl", ".pickle"):
        return "pickle"
    has_ppdm_keys = re.search(rb"""["'](predictions|hoi_prediction|preds|gts)["']\s*:""", head)
    return "ppdm" if has_ppdm_keys and b'"instances"' not in head else "mmhoi"


def read_results(
    path: PathLike,
    truth: Annotations,
    *,
    box_base: int | None = None,
    verbs: str | None = None,
    names: PathLike | None = None,
) -> Predictions:
    """Read predictions in any layout.

    Args:
        truth: It names the images, where the file has only their order or their numbers.
        box_base: Like ``verbs`` and ``names``, for the files of PPDM and QPIC; see `ReadOptions`.
    """
    match layout_of(path):
        case "all_boxes":
            return read_all_boxes(Path(path), truth)
        case "pickle":
            left_out = LeftOut()
            predictions = read_vcoco_pickle(Path(path), truth, left_out)
            for note in left_out_messages(path, left_out):
                notify(note)
            return predictions
        case "ppdm":
            with reading(path) as file:
                data = parse_json(file.read_bytes())
                options = ReadOptions(box_base=box_base, verbs=verbs, names=names)
                return read_ppdm_results(data, truth, options)
    return read_predictions(path)
