"""`package::file.py` config bases.

MMEngine resolves them with `pkg_resources`, which setuptools no longer has, and accepts only
its own list of packages and only names with a slash.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmhoi.errors import InputError


def config_path(name: str) -> str:
    """Return the path of a config that ships with mmhoi, such as ``cadg_jsd_r50.py``."""
    package = Path(__file__).parents[1]
    # A wheel holds the configs inside the package, a checkout beside it.
    home = package if (package / "configs").is_dir() else package.parent
    return _existing(home / "configs" / name)


def detector_config(name: str) -> dict[str, Any]:
    """Return the model of an MMDetection config: a path, or ``mmdet::`` and a stock name."""
    from mmengine.config import Config

    path, _ = _resolve(name, "")
    return {**Config.fromfile(path).to_dict()["model"], "_scope_": "mmdet"}


def patch_config_bases() -> None:
    """Let configs inherit from ``mmhoi::`` and from every installed OpenMMLab package."""
    from mmengine.config.config import Config

    Config._get_cfg_path = staticmethod(_resolve)


def _resolve(base: str, child: str) -> tuple[str, str | None]:
    package, separator, name = base.partition("::")
    if not separator:
        return str(Path(child).parent / base), None
    if package == "mmhoi":
        return config_path(name), None  # Our configs state their own scopes.
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"{base}: the package {package} is not installed")
    return _existing(Path(spec.origin).parent / ".mim" / "configs" / name), package


def _existing(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such config")
    return str(path)
