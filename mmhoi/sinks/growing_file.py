"""A file that can be read while it is written, and that holds only whole lines."""

from pathlib import Path

from mmhoi.files import open_to_append


class GrowingFile:
    """Appends UTF-8 text to the first ``keep`` bytes of a file."""

    def __init__(self, path: Path, keep: int = 0) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.size = path, keep
        self.file = open_to_append(path)
        self.file.truncate(keep)

    def append(self, text: str) -> None:
        """Write all of the text or, on a full disk, none."""
        data = text.encode(errors="backslashreplace")
        written = 0
        try:
            while written < len(data):
                written += self.file.write(data[written:])
        except OSError as error:
            self.file.truncate(self.size)
            error.filename = str(self.path)
            raise
        self.size += written

    def close(self) -> None:
        """Close the file."""
        self.file.close()


def partial_path(path: Path) -> Path:
    """Return the name that a file has until it is whole."""
    return path.with_suffix(f".partial{path.suffix}")
