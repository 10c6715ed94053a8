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
    """Return the model of an MMDetection config: a path, or ``mmdet::`` and a stock name.

    The config's test pipeline goes with it, as ``test_cfg.pipeline``.
    """
    from mmengine.config import Config

    path, _ = _resolve(name, "")
    config = Config.fromfile(_existing(Path(path))).to_dict()
    return with_test_pipeline({**config["model"], "_scope_": "mmdet"}, config)


def with_test_pipeline(model: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Return a detector's config with the steps that prepare ``config``'s test pictures."""
    dataset = (config.get("test_dataloader") or config.get("val_dataloader") or {}).get("dataset")
    while dataset and "pipeline" not in dataset:
        dataset = dataset.get("dataset") or dataset.get("datasets", [None])[0]
    if not dataset:
        return model
    # Of the steps that load and pack, only the kind of number matters to a picture in memory.
    in_float = any(step.get("to_float32") for step in dataset["pipeline"])
    steps = [{"type": "LoadImageFromNDArray", "to_float32": in_float}] + [
        step
        for step in dataset["pipeline"]
        if not step["type"].rpartition(".")[2].startswith(("Load", "Pack"))
    ]
    return {**model, "test_cfg": {**(model.get("test_cfg") or {}), "pipeline": steps}}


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
