"""Finding config files, and reading a detector's config from one."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmhoi.errors import InputError

# A config or a section of one: nested settings, with keys that depend on its ``type``.
Config = Mapping[str, Any]
MutableConfig = dict[str, Any]


def config_path(name: str) -> str:
    """Return the path of a config that ships with mmhoi, such as ``cadg_jsd_r50.py``."""
    package = Path(__file__).parent
    # A wheel holds the configs inside the package, a checkout beside it.
    root = package if (package / "configs").is_dir() else package.parent
    return _existing(root / "configs" / name)


def resolve_config(name: str, referring_file: str) -> tuple[str, str | None]:
    """Return the path of a config, and the registry scope of the package that it comes from.

    Args:
        name: ``package::file.py``, or a path relative to the folder of ``referring_file``.
    """
    package, separator, file_name = name.partition("::")
    if not separator:
        return str(Path(referring_file).parent / name), None
    if package == "mmhoi":
        return config_path(file_name), None  # Our configs state their own scopes.
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"{name}: the package {package} is not installed")
    return _existing(Path(spec.origin).parent / ".mim" / "configs" / file_name), package


def detector_config(name: str) -> MutableConfig:
    """Return the model of an MMDetection config: a path, or ``mmdet::`` and a stock name.

    The config's test pipeline is included, as ``test_cfg.pipeline``.
    """
    import mmengine  # `import mmhoi` must not import MMEngine.

    path, _ = resolve_config(name, "")
    config = mmengine.Config.fromfile(_existing(Path(path))).to_dict()
    return with_test_pipeline({**config["model"], "_scope_": "mmdet"}, config)


def with_test_pipeline(model: MutableConfig, config: Config) -> MutableConfig:
    """Return a detector's config with the test transforms of ``config`` as its pipeline."""
    loader = config.get("test_dataloader") or config.get("val_dataloader") or {}
    dataset = loader.get("dataset")
    while dataset and "pipeline" not in dataset:  # Look inside dataset wrappers.
        dataset = dataset.get("dataset") or dataset.get("datasets", [None])[0]
    if not dataset:
        return model
    # The image is already in memory, so of the loading steps only the dtype matters.
    to_float32 = any(step.get("to_float32") for step in dataset["pipeline"])
    steps = [{"type": "LoadImageFromNDArray", "to_float32": to_float32}]
    for step in dataset["pipeline"]:
        class_name = step["type"].rpartition(".")[2]
        if not class_name.startswith(("Load", "Pack")):
            steps.append(step)
    test_cfg = model.get("test_cfg") or {}
    return {**model, "test_cfg": {**test_cfg, "pipeline": steps}}


def _existing(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such config")
    return str(path)
