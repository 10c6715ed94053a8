"""The shipped models, and a checkpoint's classes, without PyTorch."""

import pickle
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from mmhoi.checkpoint.paths import DEFAULT_CHECKPOINT, checkpoint_path, exported_folder, resolved
from mmhoi.checkpoint.released import released_head, released_model
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.inference.manifest import read_manifest
from mmhoi.structures.lessons import read_lessons, with_lessons
from mmhoi.structures.vocabulary import Vocabulary

__all__ = ["DEFAULT_CHECKPOINT", "read_vocabulary"]


def read_vocabulary(model: PathLike | None) -> Vocabulary:
    """Return a model's classes. Its weights are not read, and nothing in it is run."""
    if folder := exported_folder(model):
        manifest = read_manifest(folder)
        return with_lessons(manifest.vocabulary, () if manifest.phrases else manifest.lessons)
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
    if isinstance(checkpoint, dict) and (head := released_head(checkpoint)):
        return Vocabulary.from_dict(released_model(checkpoint, head, model)["vocabulary"])
    try:
        vocabulary = Vocabulary.from_dict(checkpoint["meta"]["model"]["vocabulary"])
        problem = vocabulary.problem()
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{model}: not a checkpoint of an mmhoi model") from None
    if problem:
        raise InputError(f"{model}: its vocabulary {problem}")
    return with_lessons(
        vocabulary, read_lessons(checkpoint["meta"].get("lessons"), vocabulary, model)
    )


class _Ignored(dict):
    """Stands for every tensor and object. A tensor is made from its storage, offset and shape."""

    def __init__(self, *args: object) -> None:
        self.shape = args[2] if len(args) > 2 and isinstance(args[2], tuple) else ()

    def __setstate__(self, state: object) -> None: ...


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Ignored

    def persistent_load(self, identifier: object) -> None:
        return None
