"""Pickles read as data: no name in one is imported, and nothing that it names is called."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mmhoi.errors import InputError


class _Record(dict):
    """Stands in for the dict classes of other projects."""

    def __init__(self, *_: object) -> None:
        super().__init__()


class _NumberType:
    """Stands in for `numpy.dtype`, whose own pickled state can describe pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biuf":
            raise InputError(f"holds an array of {self.dtype}, not of numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(list):
    """Stands in for `numpy.ndarray`: a flat list of its numbers."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self[:] = _numbers(state[-1], state[-3])


def _numbers(data: bytes | str, kind: _NumberType, *_: object) -> list[float]:
    """Python 2 wrote bytes as text."""
    return np.frombuffer(
        data.encode("latin-1") if isinstance(data, str) else data, kind.dtype
    ).tolist()


_SUBSTITUTES: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("CacheTemplate", "defaultdict", "OrderedDict"), _Record),
    **dict.fromkeys(("ndarray", "_reconstruct"), _Array),
    **dict.fromkeys(("list", "float", "int"), _Record),  # As the factory of a defaultdict.
    "dtype": _NumberType,
    "_frombuffer": _numbers,
    "scalar": lambda kind, data: _numbers(data, kind)[0],
    "encode": lambda text, _: text,  # How protocol 2 spells bytes.
    "bytes": lambda: "",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _SUBSTITUTES:
            raise InputError(f"holds {module}.{name}, which is not plain data; nothing was run")
        # A new function each time: a pickle can set attributes on whatever it is handed.
        return lambda *arguments: _SUBSTITUTES[name](*arguments)


def load_plain_pickle(path: Path) -> Any:
    """Return the lists, dicts, text and numbers of a pickle. NumPy's become Python's."""
    with path.open("rb") as file:
        try:
            return _Unpickler(file, encoding="latin-1").load()
        except InputError:
            raise
        except Exception as error:  # A damaged pickle raises any type.
            raise InputError(f"is not a pickle of plain data, or is cut off ({error})") from None
