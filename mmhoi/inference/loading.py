"""From a model's name to the model. Each runtime is imported only if the model needs it."""

from pathlib import Path
from typing import TYPE_CHECKING

from mmhoi.checkpoint.paths import DEFAULT_CHECKPOINT, checkpoint_path, exported_folder
from mmhoi.compat.imports import collector_paused
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.hardware import PRECISIONS
from mmhoi.inference.backend import Backend
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.workers import load_ahead

if TYPE_CHECKING:
    from mmhoi.models import HOIDetector


@collector_paused()
def load_predictor(
    model: PathLike | None, device: str | None, precision: str = "auto"
) -> Predictor:
    """Return the predictor of a shipped model, a checkpoint, or an exported folder."""
    backend = _load_backend(model, device, precision)
    load_ahead(backend)
    return Predictor(backend)


def _load_backend(model: PathLike | None, device: str | None, precision: str) -> Backend:
    if folder := exported_folder(model):
        from mmhoi.inference.onnx_backend import OnnxBackend

        backend = OnnxBackend(folder, device)
        if precision not in ("auto", backend.manifest.precision):
            raise InputError(f"{folder}: this export computes in {backend.manifest.precision} only")
        return backend
    from mmhoi.inference.torch_backend import TorchBackend

    return TorchBackend(load_checkpoint(model, device, precision))


def load_checkpoint(
    model: PathLike | None, device: str | None, precision: str = "float32"
) -> "HOIDetector":
    """Return a PyTorch model. One with no detector of its own gets the hub's DETR."""
    if precision not in PRECISIONS:
        raise InputError(f"the precision is one of {', '.join(PRECISIONS)}, not {precision!r}")
    if exported_folder(model):
        raise InputError(f"{model}: this takes default, layout or a checkpoint, not a folder")
    from mmhoi.checkpoint.download import without_secrets
    from mmhoi.checkpoint.files import read_checkpoint
    from mmhoi.compat.devices import set_up_torch
    from mmhoi.models.checkpoint import holds_plain_model, model_from_checkpoint
    from mmhoi.models.one_stage import one_stage_detector
    from mmhoi.perception.detectors.building import default_detector
    from mmhoi.perception.precision import fastest_precision

    source = without_secrets(checkpoint_path(model))
    device = set_up_torch(device)
    checkpoint = read_checkpoint(source)
    build = one_stage_detector if holds_plain_model(checkpoint) else model_from_checkpoint
    loaded = build(checkpoint, source)
    loaded.detector = loaded.detector or default_detector()
    if precision == "auto":  # Only the default model's accuracy was measured in fewer bits.
        precision = fastest_precision(device) if Path(source) == DEFAULT_CHECKPOINT else "float32"
    if precision == "int8" and fastest_precision(device) != "int8":
        raise InputError(f"int8 needs an x86 CPU with AVX2, and no other device such as {device}")
    if precision != "float32":
        loaded.set_precision(precision)
    return loaded.to(device)
