"""Resolving conflicts between a config's shared ``data`` section and its datasets' own settings.

The setting that was made later wins: the command line over the file, and a file over its bases.
"""

import copy
from collections.abc import Collection, Mapping
from pathlib import Path

from mmengine.config import Config

from mmhoi.config_files import MutableConfig, config_path
from mmhoi.datasets.wrappers import wrapped_configs

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
UNSET = object()


def resolve_data_overrides(config: Config | MutableConfig, options: Collection[str] = ()) -> Config:
    """Let a dataset's own setting override ``data``, where it was made later.

    Such a key moves from ``data`` into the other datasets. Afterwards, whatever is left in ``data``
    can simply override every dataset.

    Args:
        options: The command line's keys, which count as later even where they change no value.
    """
    cfg = copy.deepcopy(config if isinstance(config, Config) else Config(config))
    loaders = [name for name in LOADERS if cfg.get(name)]
    layers = _Layers(cfg)
    for key, shared in dict(cfg.get("data", {})).items():
        paths = {name: f"{name}.dataset.{key}" for name in loaders}
        differing = [name for name in loaders if _lookup(cfg, paths[name]) not in (UNSET, shared)]
        later = [
            name
            for name in differing
            if paths[name] in options or layers.overrides(paths[name], f"data.{key}")
        ]
        if later:
            del cfg.data[key]
            for name in set(loaders) - set(later):
                for dataset in wrapped_configs(cfg[name].dataset):
                    dataset[key] = shared  # type: ignore[index]
    return cfg


def is_shipped_default(cfg: Config, path: str) -> bool:
    """Tell whether a setting, such as ``model.head``, still has the value of a shipped config."""
    file, _ = _Layers(cfg).origin(path)
    shipped = Path(config_path("frequency.py")).parent
    return file is not None and file.resolve().is_relative_to(shipped.resolve())


class _Layers:
    """A config's layers, latest first: the command line, its file, and that file's bases."""

    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg
        self._merged: dict[Path, Config] = {}

    def overrides(self, specific: str, general: str) -> bool:
        """Tell whether the ``specific`` setting was made later than the ``general`` one.

        Within one layer the specific one wins, except in a file with no bases, such as the copy of
        its config that a run writes.
        """
        file, depth = self.origin(specific)
        _, general_depth = self.origin(general)
        if depth != general_depth:
            return depth < general_depth
        return bool(self.cfg.filename) if file is None else bool(_bases(file))

    def origin(self, path: str) -> tuple[Path | None, int]:
        """Return the file that gave a setting its value (None: the command line), and its depth."""
        value = _lookup(self.cfg, path)
        file = None
        depth = 0
        candidates = [Path(self.cfg.filename)] if self.cfg.filename else []
        while source := next((one for one in candidates if self._lookup(one, path) == value), None):
            file = source
            depth += 1
            candidates = _bases(file)
        return file, depth

    def _lookup(self, file: Path, path: str) -> object:
        if file not in self._merged:
            self._merged[file] = (
                Config.fromfile(file, import_custom_modules=False) if file.is_file() else Config()
            )
        return _lookup(self._merged[file], path)


def _bases(file: Path) -> list[Path]:
    names = Config._get_base_files(str(file))
    return [Path(Config._get_cfg_path(name, str(file))[0]) for name in names]


def _lookup(config: object, path: str) -> object:
    for key in path.split("."):
        config = config.get(key, UNSET) if isinstance(config, Mapping | Config) else UNSET
    return config
