"""Options for reading a file, for what its layout does not record."""

from dataclasses import dataclass

from mmhoi.errors import InputError
from mmhoi.files import PathLike

CHOICES = {
    "subset": ("train", "test"),
    "box_base": (0, 1),
    "verbs": ("hico", "vcoco", "vcoco-ppdm", "vcoco-qpic"),
}


@dataclass(frozen=True)
class ReadOptions:
    """Each layout reads the options that concern it. None is the layout's default.

    Attributes:
        subset: The half of ``anno_bbox.mat`` to read.
        coco: The COCO instances file that holds the boxes of an official V-COCO file.
        box_base: The number of the first pixel in PPDM, QPIC and UnRel files.
        verbs: The dataset whose verbs a PPDM or QPIC file numbers.
        names: A file that names the numbers of a PPDM or QPIC file of other classes.
    """

    subset: str | None = None
    coco: PathLike | None = None
    box_base: int | None = None
    verbs: str | None = None
    names: PathLike | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} is {getattr(self, name)!r}, not one of {choices}")
        if self.verbs and self.names:
            raise InputError("verbs and names both name the classes; give one of them")
