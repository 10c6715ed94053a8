"""An export from start to end: traced, checked, and only then given its name."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from mmhoi.errors import InputError
from mmhoi.export.check import check_float32, check_int8
from mmhoi.export.graphs import GraphWriter
from mmhoi.export.int8 import quantize
from mmhoi.files import PathLike, remove_leftovers, scratch_path
from mmhoi.inference.loading import load_predictor
from mmhoi.inference.manifest import MANIFEST, GraphName, graph_path, write_manifest
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.io.outputs import check_outputs, holding, output_path, remove_output
from mmhoi.models import HOIDetector

INT8_TRIALS = 4  # Images on which int8 is held against PyTorch.


def export_model(
    model: HOIDetector,
    out: PathLike,
    find: Sequence[str] | None = None,
    calibration: Sequence[np.ndarray] = (),
) -> list[str]:
    """Write a model on the CPU into a folder, and return what its self-check found.

    Args:
        find: Phrases to build in. The export then answers those.
        calibration: BGR images like those that it will see. With any, it is made int8.
    """
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; name a folder to write into")
    check_outputs(_files_in(out), "model")
    backend = TorchBackend(model)
    predictor = Predictor(backend)
    prompts = predictor.prompts(find)
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.is_dir())
    remove_leftovers(nearest)
    with scratch_path(nearest) as scratch:
        scratch.mkdir()
        manifest = GraphWriter(backend, find, scratch).write()
        write_manifest(manifest, scratch)
        findings = [check_float32(predictor, prompts, load_predictor(scratch, "cpu"))]
        if len(calibration):
            quantize(scratch, calibration)
            tried = calibration[:: -(-len(calibration) // INT8_TRIALS)]
            findings.append(check_int8(predictor, prompts, load_predictor(scratch, "cpu"), tried))
        with holding(out):
            _move(scratch, out)
    return findings


def _files_in(folder: Path) -> list[Path]:
    """Return every file that an export may have, the manifest last."""
    return [*(graph_path(folder, name) for name in get_args(GraphName)), folder / MANIFEST]


def _move(scratch: Path, out: Path) -> None:
    """The old manifest goes first and the new one comes last, so two exports never mix."""
    remove_output(out / MANIFEST, "model")
    for new, final in zip(_files_in(scratch), _files_in(out), strict=True):
        if new.exists():
            with output_path(final, "model") as path:
                shutil.move(new, path)
        else:
            remove_output(final, "model")
