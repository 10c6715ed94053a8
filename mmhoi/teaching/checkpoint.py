"""A checkpoint, and what was taught on top of it."""

from collections.abc import Sequence

import msgspec

from mmhoi.checkpoint.files import read_checkpoint, write_checkpoint
from mmhoi.files import PathLike
from mmhoi.io.outputs import output_path
from mmhoi.structures.lessons import Lesson
from mmhoi.structures.names import name_key


def write_taught(
    source: PathLike, old: Sequence[Lesson], new: Sequence[Lesson], out: PathLike
) -> None:
    """Write a copy of a checkpoint, with new lessons beside its old ones."""
    checkpoint = read_checkpoint(source)
    lessons = msgspec.to_builtins(merged_lessons(old, new))
    taught = {
        "meta": {**checkpoint["meta"], "lessons": lessons},
        "state_dict": checkpoint["state_dict"],
    }
    with output_path(out, "model", [source]) as scratch:
        write_checkpoint(taught, scratch)


def merged_lessons(old: Sequence[Lesson], new: Sequence[Lesson]) -> list[Lesson]:
    """A name that is taught again gets its new lesson, for the classes that this is about."""
    replaced = {(name_key(one.name), start.label) for one in new for start in one.starts}
    kept = []
    for lesson in old:
        name = name_key(lesson.name)
        if starts := tuple(one for one in lesson.starts if (name, one.label) not in replaced):
            kept.append(msgspec.structs.replace(lesson, starts=starts))
    return [*kept, *new]
