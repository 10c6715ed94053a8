"""The input of HICO-DET's official evaluator: ``all_boxes``, in one MATLAB file or in 80."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmhoi.errors import InputError
from mmhoi.formats.image_order import check_image_order
from mmhoi.formats.parsing import load_mat, matlab_layout, prefix_errors, reading
from mmhoi.formats.predictions import PairRows, predictions_of_pairs
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.coco import COCO_OBJECTS
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.image_names import official_order
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import Predictions


def read_all_boxes(path: Path, truth: Annotations) -> Predictions:
    """Read cells of (N, 9) rows. The file has no image names, so they come from ``truth``."""
    vocabulary = hico_vocabulary()
    verbs, objects = np.array(vocabulary.combinations).T
    parts = []
    for file, classes in _files(path, objects):
        with reading(file), matlab_layout("all_boxes"):
            parts.append(_rows(file, classes, len(truth)))
    images, classes, rows = map(np.concatenate, zip(*parts, strict=True))
    pairs = PairRows(
        images=official_order(truth.file_names)[images],
        subject_boxes=rows[:, :4] + (0, 0, 1, 1),
        object_boxes=rows[:, 4:8] + (0, 0, 1, 1),
        labels=objects[classes],
        verbs=verbs[classes],
        scores=rows[:, 8],
    )
    predictions = predictions_of_pairs(pairs, truth, vocabulary.objects, vocabulary.verbs, path)
    with prefix_errors(path):
        check_image_order(predictions, truth)
    return predictions


def _files(path: Path, objects: np.ndarray) -> Iterator[tuple[Path, np.ndarray]]:
    """Yield each file with the classes of its rows. A folder has one per COCO object."""
    if not path.is_dir():
        yield path, np.arange(len(objects))
    elif (path / "detections.mat").exists() and not (path / "detections_01.mat").exists():
        yield from _files(path / "detections.mat", objects)
    else:
        for number, obj in enumerate(join_names(COCO_OBJECTS, hico_vocabulary().objects), 1):
            file = path / f"detections_{number:02d}.mat"
            if not file.exists():
                raise InputError(
                    f"{path}: has no {file.name}. A folder of predictions holds "
                    "detections_01.mat to detections_80.mat; for any other, name the file"
                )
            yield file, np.flatnonzero(objects == obj)


def _rows(file: Path, classes: np.ndarray, images: int) -> tuple[np.ndarray, ...]:
    """Return the column, the class and the nine numbers of each detection."""
    cells = load_mat(file, ["all_boxes"]).get("all_boxes")
    if cells is None or cells.dtype != object or cells.ndim != 2:
        raise InputError("has no cell array named all_boxes")
    if len(cells) != len(classes):
        hint = "; if it is one file of 80, name their folder" if len(classes) > 100 else ""
        raise InputError(f"all_boxes: has {len(cells)} rows, not {len(classes)} classes{hint}")
    if cells.shape[1] != images:
        raise InputError(
            f"all_boxes: has {cells.shape[1]:,} columns, but the truth has {images:,} images. "
            "The file names no image, so the truth must list them all, those without pairs too"
        )
    flat = cells.ravel(order="F")
    filled = np.flatnonzero(np.fromiter((cell.size for cell in flat), np.int64, len(flat)))
    if any(cell.ndim != 2 or cell.shape[1] != 9 for cell in flat[filled]):
        raise InputError("all_boxes: a cell is not rows of human box, object box and score")
    cell_of_detection = np.repeat(filled, [len(cell) for cell in flat[filled]])
    columns, rows = np.divmod(cell_of_detection, len(classes))
    detections = np.concatenate([np.empty((0, 9)), *flat[filled]], dtype=float)
    return columns, classes[rows], detections
