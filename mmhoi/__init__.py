"""Human-object interaction detection for MMDetection."""

from importlib import import_module
from typing import TYPE_CHECKING

from mmhoi.compat.after_import import after_import
from mmhoi.compat.config_bases import patch_config_bases
from mmhoi.config_files import config_path, detector_config

if TYPE_CHECKING:
    from mmhoi.apis.inferencer import HOIInferencer

__version__ = "0.2.0"
__all__ = ["HOIInferencer", "__version__", "config_path", "detector_config"]

after_import("mmengine.config.config", patch_config_bases)


def __getattr__(name: str) -> object:
    if name != "HOIInferencer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("mmhoi.apis").HOIInferencer
