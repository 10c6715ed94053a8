"""The shipped models, and a checkpoint's classes, without PyTorch."""

import pickle
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from mmhoi.compat.pointers import resolved
from mmhoi.deploy.manifest import MANIFEST, read_manifest
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.structures.vocabulary import Vocabulary

DEFAULT_CHECKPOINT = Path(__file__).with_name("default.pth")
LAYOUT_CHECKPOINT = Path(__file__).with_name("layout.pth")
SHIPPED = {"default": DEFAULT_CHECKPOINT, "layout": LAYOUT_CHECKPOINT}


def checkpoint_path(model: PathLike | None) -> PathLike:
    """Return the file of ``default`` or ``layout``; anything else names its own."""
    model = "default" if model is None else model
    return SHIPPED.get(model, model) if isinstance(model, str) else model


def exported_folder(model: PathLike | None) -> Path | None:
    """Return the folder that a name stands for, if it names one or an export's manifest."""
    path = Path(checkpoint_path(model))
    return path if path.is_dir() else path.parent if path.name == MANIFEST else None


def read_vocabulary(model: PathLike | None) -> Vocabulary:
    """Return a model's classes. Its weights are not read, and nothing in it is run."""
    if folder := exported_folder(model):
        return read_manifest(folder).vocabulary
    path = resolved(Path(checkpoint_path(model)))
    if not path.is_file():
        raise InputError(f"{model}: no such checkpoint; the shipped ones are default and layout")
    try:
        with ZipFile(path) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(name) as file:
                checkpoint = _PlainUnpickler(file).load()
    except (BadZipFile, pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError):
        raise InputError(f"{model}: not a whole checkpoint") from None
    try:
        vocabulary = Vocabulary.from_dict(checkpoint["meta"]["model"]["vocabulary"])
        vocabulary.combination_names()  # It fails on an index out of range.
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{model}: not a checkpoint of an mmhoi model") from None
    return vocabulary


class _Ignored(dict):
    """Stands for every tensor and object."""

    def __init__(self, *args: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Ignored

    def persistent_load(self, identifier: object) -> None:
        return None
