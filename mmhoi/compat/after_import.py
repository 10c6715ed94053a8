"""Patching a module when it is imported, so that commands which never use it do not pay for it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


def after_import(name: str, patch: Callable[[], None]) -> None:
    """Call ``patch`` once the module ``name`` has been imported, which may be now."""
    if name in sys.modules:
        patch()
    else:
        sys.meta_path.insert(0, _PatchingFinder(name, patch))


def replace_global(module: str, name: str, value: object) -> None:
    """Set a name in a module, once that has been imported."""
    after_import(module, lambda: setattr(sys.modules[module], name, value))


class _PatchingFinder:
    """An import hook that runs a patch right after one module is executed."""

    def __init__(self, name: str, patch: Callable[[], None]) -> None:
        self.name = name
        self.patch = patch

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self.name:
            return None
        sys.meta_path.remove(self)
        spec = find_spec(name)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            self.patch()

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec
