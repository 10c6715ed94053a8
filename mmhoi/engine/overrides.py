"""Which of two settings that disagree was made later."""

import copy
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmhoi import config_path
from mmhoi.datasets.wrappers import wrapped_configs

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
UNSET = object()


def with_data_settled(config: Config | dict[str, Any], options: Collection[str] = ()) -> Config:
    """Let a dataset's own setting beat ``data``, where it comes from a later layer of the config.

    That key of ``data`` moves into the other datasets, so that ``data`` overrides all it holds.

    Args:
        options: The command line's keys, which count as later even where they change no value.
    """
    cfg = copy.deepcopy(config if isinstance(config, Config) else Config(config))
    loaders = [name for name in LOADERS if cfg.get(name)]
    layers = _Layers(cfg)
    for key, shared in dict(cfg.get("data", {})).items():
        paths = {name: f"{name}.dataset.{key}" for name in loaders}
        differing = [name for name in loaders if _at(cfg, paths[name]) not in (UNSET, shared)]
        later = [
            name
            for name in differing
            if paths[name] in options or layers.beats(paths[name], f"data.{key}")
        ]
        if later:
            del cfg.data[key]
            for name in set(loaders) - set(later):
                for dataset in wrapped_configs(cfg[name].dataset):
                    dataset[key] = shared  # type: ignore[index]
    return cfg


def is_shipped_default(cfg: Config, path: str) -> bool:
    """Tell whether a setting, such as ``model.head``, is still as one of our configs made it."""
    file, _ = _Layers(cfg).origin(path)
    shipped = Path(config_path("frequency.py")).parent
    return file is not None and file.resolve().is_relative_to(shipped.resolve())


class _Layers:
    """A config's layers, last first: the command line, its file, and that file's bases."""

    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg
        self._merged: dict[Path, Config] = {}

    def beats(self, specific: str, general: str) -> bool:
        """In one layer the specific wins, but for a file with no bases, as a run's own copy is."""
        (file, depth), (_, general_depth) = self.origin(specific), self.origin(general)
        if depth != general_depth:
            return depth < general_depth
        return bool(self.cfg.filename) if file is None else bool(_bases(file))

    def origin(self, path: str) -> tuple[Path | None, int]:
        """Return the file that gave a setting its value (None: the command line), and its depth."""
        value, file, depth = _at(self.cfg, path), None, 0
        candidates = [Path(self.cfg.filename)] if self.cfg.filename else []
        while source := next((one for one in candidates if self._at(one, path) == value), None):
            file, depth, candidates = source, depth + 1, _bases(source)
        return file, depth

    def _at(self, file: Path, path: str) -> object:
        if file not in self._merged:
            self._merged[file] = Config.fromfile(file) if file.is_file() else Config()
        return _at(self._merged[file], path)


def _bases(file: Path) -> list[Path]:
    names = Config._get_base_files(str(file))
    return [Path(Config._get_cfg_path(name, str(file))[0]) for name in names]


def _at(config: object, path: str) -> object:
    for key in path.split("."):
        config = config.get(key, UNSET) if isinstance(config, Mapping | Config) else UNSET
    return config
