"""Parsing JSON and MATLAB files, with errors that name the file and the cause."""

import gc
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, overload

import msgspec
import numpy as np

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.mat_check import check_mat
from mmhoi.limits import MAX_FILE_BYTES, MAX_NESTING

LeftOut = Counter[str]  # How many items of each kind a reader skipped.
JsonObject = dict[str, object]
T = TypeVar("T")

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


@contextmanager
def prefix_errors(source: PathLike) -> Iterator[None]:
    """Put a file's name before every `InputError` of the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Check that the file exists and is not too large, and name it in the block's errors."""
    file = Path(path)
    gc_was_enabled = gc.isenabled()
    with prefix_errors(path):
        if not file.exists() or file.is_dir():
            raise InputError("is a folder, not a file" if file.exists() else "no such file")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        gc.disable()  # Parsers make millions of objects and no cycles, so collecting wastes time.
        try:
            yield file
        finally:
            if gc_was_enabled:
                gc.enable()


def left_out_messages(source: PathLike, left_out: LeftOut) -> list[str]:
    """Return one message for each kind of item that was left out."""
    return [f"{source}: left out {kind}: {count:,}" for kind, count in (+left_out).items()]


def parse_json(data: bytes, unique_keys: bool = False) -> object:
    """Parse JSON. NaN passes, so that a later check can name its image and field."""
    try:
        if _nesting_depth(data) <= MAX_NESTING:
            return json.loads(data, object_pairs_hook=_without_repeats if unique_keys else None)
    except RecursionError:
        pass
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"is not JSON, or is cut off: {error}") from None
    raise InputError(f"is nested deeper than the limit of {MAX_NESTING} levels")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    seen: dict[str, object] = {}
    for key, value in pairs:
        if seen.setdefault(key, value) != value:
            raise InputError(f"has two values for {key!r}")
    return seen


def _nesting_depth(data: bytes) -> int:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    delimiters = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    in_string = np.logical_xor.accumulate(delimiters == ord('"'))
    return int(_DEPTH_STEP[delimiters[~in_string]].cumsum(dtype=np.int32).max(initial=0))


@overload
def typed(data: object, schema: type[T], where: str = "") -> T: ...
@overload
def typed(data: object, schema: object, where: str = "") -> Any: ...  # For a union.
def typed(data: object, schema: object, where: str = "") -> object:
    """Validate parsed JSON against ``schema``. Numbers may be strings; unknown keys are ignored.

    Args:
        where: The start of the error message.
    """
    try:
        return msgspec.convert(data, schema, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem = str(error).replace("`$.", "`").replace("`$", "`")
        raise InputError(f"{where}: {problem}" if where else problem) from None


def load_mat(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    """Return those of the named MATLAB variables that the file has, unsqueezed."""
    from scipy.io import loadmat  # A slow import that most commands do not need.

    with path.open("rb") as file:
        try:
            check_mat(file.read())
            file.seek(0)
            variables = loadmat(file, variable_names=names)
        except NotImplementedError:
            raise InputError("is a MATLAB 7.3 file; save it again with -v7") from None
        except Exception as error:  # SciPy raises a dozen types on damaged files.
            raise InputError(f"is not a MATLAB file, or is cut off ({error})") from None
    return {name: variables[name] for name in names if name in variables}


@contextmanager
def matlab_layout(where: str) -> Iterator[None]:
    """Turn a failed look-up in MATLAB structs into an error that says where it failed."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{where}: does not follow the layout ({error})") from None
