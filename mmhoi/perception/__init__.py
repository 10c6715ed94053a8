"""From images to instances and their named features: detect, select, encode.

PyTorch is imported only with a detector or an encoder, so that exported models run without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mmhoi.perception.interfaces import BoxMap, Detections
from mmhoi.perception.stage import Perception

if TYPE_CHECKING:
    from mmhoi.perception.detectors import BoxDetector
    from mmhoi.perception.encoders import Encoder

__all__ = ["BoxDetector", "BoxMap", "Detections", "Encoder", "Perception"]

_MODULES = {"BoxDetector": "mmhoi.perception.detectors", "Encoder": "mmhoi.perception.encoders"}


def __getattr__(name: str) -> type:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
