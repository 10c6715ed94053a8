"""From a PyTorch model to a folder of ONNX graphs, which `mmhoi.deploy` runs."""

import mmhoi.deploy  # noqa: F401 - must come before ONNX Runtime
from mmhoi.export.folder import export_model

__all__ = ["export_model"]
