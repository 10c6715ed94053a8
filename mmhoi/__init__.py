"""Human-object interaction detection for MMDetection."""

from mmhoi.compat.after_import import after_import
from mmhoi.compat.config_bases import patch_config_bases
from mmhoi.config_files import config_path, detector_config

__version__ = "0.2.0"
__all__ = ["__version__", "config_path", "detector_config"]

after_import("mmengine.config.config", patch_config_bases)
