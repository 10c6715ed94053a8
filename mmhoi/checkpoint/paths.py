"""Resolving a model's name to its file: a shipped model, an export, or a pointer file."""

from pathlib import Path

from mmhoi.files import PathLike, checksum_of, file_stamp

DEFAULT_CHECKPOINT = Path(__file__).parents[1] / "apis" / "default.pth"
LAYOUT_CHECKPOINT = Path(__file__).parents[1] / "apis" / "layout.pth"
SHIPPED = {"default": DEFAULT_CHECKPOINT, "layout": LAYOUT_CHECKPOINT}
MANIFEST = "model.json"  # Of an exported folder.
# Pointer files: small text files in a work folder that hold a checkpoint's path.
POINTERS = ("last_checkpoint", "best_checkpoint")


def resolved(path: Path) -> Path:
    """Return the checkpoint that ``path`` names if it is a pointer, and else ``path``."""
    return follow_pointer(path) if path.name in POINTERS and path.is_file() else path


def follow_pointer(pointer: Path) -> Path:
    """Return the checkpoint that a ``last_checkpoint`` or ``best_checkpoint`` names."""
    named = Path(pointer.read_text(encoding="utf-8").strip())
    beside = pointer.with_name(named.name)  # The folder may have been moved or copied.
    return beside if beside.is_file() else named


def checkpoint_path(model: PathLike | None) -> PathLike:
    """Return the shipped file for ``default`` (or None) and ``layout``, or else ``model``."""
    model = "default" if model is None else model
    return SHIPPED.get(model, model) if isinstance(model, str) else model


def exported_folder(model: PathLike | None) -> Path | None:
    """Return the export's folder if ``model`` names a folder or its manifest, and else None."""
    path = Path(checkpoint_path(model))
    if path.is_dir():
        return path
    return path.parent if path.name == MANIFEST else None


def model_checksum(model: PathLike | None) -> str:
    """Return text that is the same for a model and its copies, on any machine."""
    folder = exported_folder(model)
    source = checkpoint_path(model)
    files = [resolved(Path(source))]
    if folder is not None:
        files = [folder / MANIFEST, *sorted(folder.glob("*.onnx"))]
    return " ".join(checksum_of(file) for file in files if file.is_file()) or str(source)


def model_stamp(model: PathLike | None) -> str:
    """Return text that changes whenever the model does, without reading it."""
    folder = exported_folder(model)
    source = checkpoint_path(model)
    file = resolved(Path(source)) if folder is None else folder / MANIFEST
    return file_stamp(file) if file.is_file() else str(source)
