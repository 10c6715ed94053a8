"""MMEngine and MMCV look for the compiled ops with `pkgutil.find_loader`, gone in Python 3.14."""

from importlib.abc import Loader
from importlib.util import find_spec
from types import SimpleNamespace

from mmhoi.compat.after_import import replace_global

CALLERS = ("mmengine.utils.dl_utils.misc", "mmcv.utils.ext_loader")


def supply_find_loader() -> None:
    """Give it to those two modules, which use nothing else of `pkgutil`."""
    for module in CALLERS:
        replace_global(module, "pkgutil", SimpleNamespace(find_loader=_find_loader))


def _find_loader(name: str) -> Loader | None:
    spec = find_spec(name)
    return spec.loader if spec else None
