"""HICO's image-level labels, ``anno.mat``."""

import numpy as np

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.parsing import load_mat, matlab_layout, reading
from mmhoi.structures.hico import ImageLabels, hico_vocabulary


def read_image_labels(path: PathLike, subset: str = "test") -> ImageLabels:
    """Return, for each image of a subset, the objects that have an HOI class marked +1."""
    vocabulary = hico_vocabulary()
    keys = [f"anno_{subset}", f"list_{subset}"]
    with reading(path) as checked, matlab_layout(" and ".join(keys)):
        variables = load_mat(checked, keys)
        if len(variables) < len(keys):
            raise InputError(f"is not HICO's anno.mat: it lacks {' or '.join(keys)}")
        labels = variables[keys[0]]
        names = [str(name.item()) for name in variables[keys[1]].flat]
        if labels.shape != (len(vocabulary.combinations), len(names)):
            raise InputError(f"{keys[0]}: is not one row per class and one column per image")
        classes, images = np.nonzero(labels == 1)
    shown = np.zeros((len(names), len(vocabulary.objects)), bool)
    shown[images, np.array(vocabulary.combinations)[classes, 1]] = True
    return ImageLabels(tuple(names), shown)
