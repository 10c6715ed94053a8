"""From a model's name to the model. Each runtime is imported only if the model needs it."""

from typing import TYPE_CHECKING

from mmhoi.checkpoint.paths import checkpoint_path, exported_folder
from mmhoi.errors import InputError
from mmhoi.files import PathLike

if TYPE_CHECKING:
    from mmhoi.inference.onnx_backend import ExportedModel
    from mmhoi.models import HOIDetector


def load_model(model: PathLike | None, device: str | None) -> "HOIDetector | ExportedModel":
    """Return a shipped model, a checkpoint's, or an exported one."""
    if (folder := exported_folder(model)) is None:
        return load_checkpoint(model, device)
    from mmhoi.inference.onnx_backend import ExportedModel

    return ExportedModel(folder, device)


def load_checkpoint(model: PathLike | None, device: str | None) -> "HOIDetector":
    """Return a PyTorch model. One with no detector of its own gets the hub's DETR."""
    if exported_folder(model):
        raise InputError(f"{model}: this takes default, layout or a checkpoint, not a folder")
    import torch
    from mmengine.device import get_device

    from mmhoi.checkpoint.files import read_checkpoint
    from mmhoi.models.checkpoint import model_from_checkpoint
    from mmhoi.perception.detectors.building import default_detector

    source, device = checkpoint_path(model), device or get_device()
    checkpoint = read_checkpoint(source)
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot use the device {device!r}: {cause}") from None
    loaded = model_from_checkpoint(checkpoint, source)
    loaded.detector = loaded.detector or default_detector()
    return loaded.to(device)
