"""`package::file.py` config bases.

MMEngine resolves them with `pkg_resources`, which setuptools no longer has, and accepts only
its own list of packages and only names with a slash.
"""

from mmhoi.config_files import resolve_config


def patch_config_bases() -> None:
    """Let configs inherit from ``mmhoi::`` and from every installed OpenMMLab package."""
    from mmengine.config.config import Config

    Config._get_cfg_path = staticmethod(resolve_config)
