"""Running what `mmhoi export` wrote, with ONNX Runtime and without PyTorch."""

import os

# ONNX Runtime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
