"""From a model's name to the model. Each runtime is imported only if the model needs it."""

from typing import TYPE_CHECKING

from mmhoi.checkpoint.paths import checkpoint_path, exported_folder
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.inference.predictor import Predictor

if TYPE_CHECKING:
    from mmhoi.models import HOIDetector


def load_predictor(model: PathLike | None, device: str | None) -> Predictor:
    """Return the predictor of a shipped model, a checkpoint, or an exported folder."""
    if folder := exported_folder(model):
        from mmhoi.inference.onnx_backend import OnnxBackend

        return Predictor(OnnxBackend(folder, device))
    from mmhoi.inference.torch_backend import TorchBackend

    return Predictor(TorchBackend(load_checkpoint(model, device)))


def load_checkpoint(model: PathLike | None, device: str | None) -> "HOIDetector":
    """Return a PyTorch model. One with no detector of its own gets the hub's DETR."""
    if exported_folder(model):
        raise InputError(f"{model}: this takes default, layout or a checkpoint, not a folder")
    from mmhoi.checkpoint.files import read_checkpoint
    from mmhoi.compat.devices import set_up_torch
    from mmhoi.models.checkpoint import model_from_checkpoint
    from mmhoi.perception.detectors.building import default_detector

    source = checkpoint_path(model)
    device = set_up_torch(device)
    checkpoint = read_checkpoint(source)
    loaded = model_from_checkpoint(checkpoint, source)
    loaded.detector = loaded.detector or default_detector()
    return loaded.to(device)
