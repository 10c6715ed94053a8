"""Writing checkpoints atomically, and reading them without running any code.

MMEngine pickles objects that `torch.load` refuses since 2.6, and writes in place.
"""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmhoi.checkpoint.download import downloaded
from mmhoi.checkpoint.paths import resolved
from mmhoi.checkpoint.released import released_head
from mmhoi.checkpoint.released_weights import as_our_checkpoint
from mmhoi.errors import InputError
from mmhoi.files import PathLike, atomic_path
from mmhoi.io.address import Address

FORMAT = 1
SAFE_TORCH = "2.10"

# The content of a checkpoint file: ``meta``, ``state_dict`` and, to resume, the training state.
Checkpoint = dict[str, Any]

# What stock MMEngine pickles beside the weights.
STOCK_GLOBALS = (
    "builtins.getattr",
    "mmengine.config.config.ConfigDict",
    "mmengine.logging.history_buffer.HistoryBuffer",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy.dtype",
    "numpy.ndarray",
)


class _Placeholder:
    """Takes the place of a pickled object or function, and does nothing."""

    def __init__(self, *args: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def to_plain_data(value: object) -> Any:
    """Return ``value`` as built-in types and CPU tensors. Any other object becomes None."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [to_plain_data(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value if type(value) in (bool, int, float, str) else None


def write_checkpoint(checkpoint: Mapping[str, object], path: PathLike) -> None:
    """Write a checkpoint that loads with ``weights_only=True``."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        try:
            torch.save(to_plain_data(checkpoint), file)
        except RuntimeError as error:
            # On a full disk, closing the archive fails an assertion that hides the real error.
            raise (error.__context__ or error) from None


def read_checkpoint(source: PathLike) -> Checkpoint:
    """Open a checkpoint, ours or stock MMDetection's, from a URL, a path or a pointer file.

    A file of UPT's or PViC's authors comes back as one of ours.
    """
    name = (
        Address(str(source)) if str(source).lower().startswith(("http://", "https://")) else source
    )
    path = downloaded(name) if isinstance(name, Address) else resolved(Path(name))
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    if torch.__version__ < SAFE_TORCH:  # pip sees to it, but not with --no-deps.
        raise InputError(
            f"{name}: not opened, as PyTorch {torch.__version__} can be made to run code from a "
            f"checkpoint (CVE-2026-24747). Install PyTorch {SAFE_TORCH} or newer"
        )
    try:
        with torch.serialization.safe_globals([(_Placeholder, name) for name in STOCK_GLOBALS]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
        pickled = re.search(r"(?:GLOBAL|Unsupported class) (\S+)", str(error))
        cause = f"refused, as it would run {pickled[1]}" if pickled else "not a whole checkpoint"
        raise InputError(f"{name}: {cause}") from None
    if not isinstance(checkpoint, dict):
        raise InputError(f"{name}: not a checkpoint, but a {type(checkpoint).__name__}")
    if head := released_head(checkpoint):
        return as_our_checkpoint(checkpoint, head, name)
    for key in ("meta", "state_dict"):
        if not isinstance(checkpoint.get(key, {}), dict):
            raise InputError(f"{name}: not a checkpoint, as its {key} is no dict")
    if checkpoint.get("meta", {}).get("mmhoi_format", FORMAT) != FORMAT:
        raise InputError(f"{name}: written by a newer mmhoi; this one reads format {FORMAT}")
    return checkpoint
