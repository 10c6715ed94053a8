"""What a run of `mmhoi index` has to do, given what the index holds."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from mmhoi.index.rows import File
from mmhoi.io.sources import Source


def path_of(source: Source) -> Path:
    """Return the absolute path of a source that is a file."""
    assert isinstance(source.content, Path)
    return Path(os.path.abspath(source.content))  # noqa: PTH100 - a link keeps its own name


def root_of(source: Source) -> Path:
    """Return the folder that the user named, from which a source's name leads to it."""
    return path_of(source).parents[len(PurePosixPath(source.name).parts) - 1]


def to_look_at(sources: Sequence[Source], indexed: Sequence[File]) -> list[Source]:
    """Return the sources that are new or have changed, each under a name that no other has."""
    by_path = {file.path: file for file in indexed}
    taken = {file.name for file in indexed if file.path.is_file()}
    wanted = []
    for path, source in {path_of(source): source for source in sources}.items():
        if (earlier := by_path.get(path)) is None:
            taken.add(name := _free_name(source.name, path, taken))
            wanted.append(replace(source, name=name))
        elif not is_unchanged(earlier):
            wanted.append(replace(source, name=earlier.name))
    return wanted


def is_unchanged(file: File) -> bool:
    """Tell whether a file is where it was, with the same size and time."""
    if not file.path.is_file():
        return False
    status = file.path.stat()
    return (status.st_size, status.st_mtime_ns) == (file.size, file.modified)


def missing_files(indexed: Sequence[File]) -> tuple[list[File], list[File]]:
    """Return the files that are gone, and those that may only be out of reach.

    A file is gone if its archive is still there, or has been found in another place. An archive
    that is missing as a whole may lie on a disk that is not mounted, and took hours to index.
    """
    missing = [file for file in indexed if not file.path.is_file()]
    if not missing:
        return [], []
    present = {file.content for file in set(indexed).difference(missing)}
    known = {file.root for file in missing if file.content in present}
    roots = {file.root for file in missing}
    known |= {root for root in roots if root.is_dir() and any(root.iterdir())}
    gone = [file for file in missing if file.root in known]
    return gone, [file for file in missing if file.root not in known]


def _free_name(name: str, path: Path, taken: set[str]) -> str:
    """Put more of a file's folders before its name, until no other file has that."""
    depth = len(PurePosixPath(name).parts)
    longer = ("/".join(path.parts[-count:]) for count in range(depth, len(path.parts)))
    return next((one for one in longer if one not in taken), "/".join(path.parts[1:]))
