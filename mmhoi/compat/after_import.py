"""Patching a module when it is imported, so that commands which never use it do not pay for it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def after_import(name: str, patch: Callable[[], None]) -> None:
    """Call ``patch`` once the module ``name`` has been imported, which may be now."""
    if name in sys.modules:
        patch()
    else:
        sys.meta_path.insert(0, _Watcher(name, patch))


class _Watcher:
    def __init__(self, name: str, patch: Callable[[], None]) -> None:
        self.name, self.patch = name, patch

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != self.name:
            return None
        sys.meta_path.remove(self)
        spec: Any = find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            self.patch()

        spec.loader.exec_module = execute_and_patch
        return spec
