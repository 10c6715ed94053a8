"""From images and typed phrases to interactions, in PyTorch or in ONNX Runtime."""

import os

# ONNX Runtime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
