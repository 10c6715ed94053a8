"""Finding and reading config files, and the modules that they import."""

import copy
import re
import sys
import traceback
from collections.abc import Mapping
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmhoi.errors import InputError, cause_of
from mmhoi.files import PathLike
from mmhoi.notices import notify

if TYPE_CHECKING:
    import mmengine

# A config or a section of one: nested settings, with keys that depend on its ``type``.
Config = Mapping[str, Any]
MutableConfig = dict[str, Any]

HOI_TYPES = ("HOIDetector", "HOIRunner", "HOIMetric", "HOIDataset", "SceneDataset", "KeptDataset")
IMPORT = re.compile(r"^(import|from) \w", re.MULTILINE)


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


def read_config(name: PathLike, options: Config | None = None) -> "mmengine.Config":
    """Return a config with its ``custom_imports`` imported.

    Args:
        name: A path, or ``mmhoi::NAME`` for a shipped config.
        options: Settings that override the file's, under their dotted keys.
    """
    import mmengine  # `import mmhoi` must not import MMEngine.

    path = Path(_existing(Path(resolve_config(str(name), "")[0])))
    try:
        cfg = mmengine.Config.fromfile(path, import_custom_modules=False)
        cfg.merge_from_dict(dict(options or {}))
        copy.deepcopy(cfg)  # The runner will, and a module among the settings cannot be copied.
    except InputError:
        raise
    except Exception as error:  # A config is a program, and may fail in any way.
        cause = cause_of(error)
        if IMPORT.search(path.read_text(encoding="utf-8", errors="replace")):
            cause = f'a config cannot hold `import`; write __import__("os").NAME instead ({cause})'
        raise InputError(f"{path}: {cause}") from None
    import_custom_modules(cfg)
    return cfg


def import_custom_modules(cfg: "mmengine.Config") -> None:
    """Import a config's ``custom_imports``, which may also lie beside it."""
    settings = cfg.get("custom_imports") or {}
    if not isinstance(settings, Mapping):
        raise InputError(f"{cfg.filename}: write custom_imports = dict(imports=['my_module'])")
    names = settings.get("imports") or []
    for name in [names] if isinstance(names, str) else names:
        try:
            import_user_module(name, Path(cfg.filename or "").parent)
        except InputError as error:
            if not (
                settings.get("allow_failed_imports") and isinstance(error.__cause__, ImportError)
            ):
                raise InputError(f"{cfg.filename}: custom_imports: {error}") from error.__cause__
            notify(f"Going on without {error}")


def import_user_module(name: str, *folders: Path) -> None:
    """Import a module that is installed, or lies in the working folder or one of ``folders``."""
    places = list(dict.fromkeys(str(folder.resolve()) for folder in (Path(), *folders)))
    # At the end of the path, a user's files cannot hide a library.
    sys.path += [place for place in places if place not in sys.path]
    invalidate_caches()
    try:
        import_module(name)
    except Exception as error:  # A module is a program too.
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            problem = f"no such module is installed, or lies in {' or '.join(places)}"
        else:
            problem = cause_of(error) + _failing_line(error, places)
        raise InputError(f"{name}: {problem}") from error


def _failing_line(error: Exception, folders: list[str]) -> str:
    """Name the user's last line in a traceback, or else the first line of the imported module."""
    _, *frames = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in frames if "importlib" not in frame.filename]
    own = [
        frame
        for frame in frames
        if frame.filename.startswith(tuple(folders)) and "site-packages" not in frame.filename
    ]
    return "".join(f" ({frame.filename}, line {frame.lineno})" for frame in own[-1:] or frames[:1])


def is_hoi_config(cfg: "mmengine.Config") -> bool:
    """Tell an HOI model's config from a plain detector's: by the types that it names."""
    dataset = (cfg.get("train_dataloader") or {}).get("dataset")
    parts = [cfg.get("model"), {"type": cfg.get("runner_type")}, dataset]
    for stage in ("val", "test"):
        evaluator = cfg.get(f"{stage}_evaluator")
        parts += evaluator if isinstance(evaluator, list | tuple) else [evaluator]
    names = (str(part.get("type")) for part in parts if isinstance(part, Mapping))
    return any(name.endswith(HOI_TYPES) for name in names)


def detector_config(name: str) -> MutableConfig:
    """Return the model of an MMDetection config: a path, or ``mmdet::`` and a stock name.

    The config's test pipeline is included, as ``test_cfg.pipeline``.
    """
    import mmengine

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
