"""From a PyTorch model to a folder of ONNX graphs, which `mmhoi.inference` runs."""

import mmhoi.inference  # noqa: F401 - must come before ONNX Runtime
from mmhoi.export.folder import export_model

__all__ = ["export_model"]
