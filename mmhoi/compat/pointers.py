"""The small files in a work folder that name a checkpoint."""

from pathlib import Path

POINTERS = ("last_checkpoint", "best_checkpoint")


def resolved(path: Path) -> Path:
    """Return the checkpoint that ``path`` names if it is a pointer, and else ``path``."""
    return follow_pointer(path) if path.name in POINTERS and path.is_file() else path


def follow_pointer(pointer: Path) -> Path:
    """Return the checkpoint that a ``last_checkpoint`` or ``best_checkpoint`` names."""
    named = Path(pointer.read_text(encoding="utf-8").strip())
    beside = pointer.with_name(named.name)  # The folder may have been moved or copied.
    return beside if beside.is_file() else named
