"""HICO's image-level labels, ``anno.mat``."""

import numpy as np

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.parsing import load_mat, matlab_layout, reading
from mmhoi.structures.hico import ImageLabels, hico_vocabulary


def read_image_labels(path: PathLike, subset: str = "test") -> ImageLabels:
    """Return the objects of which some class is marked +1, for each image of a subset."""
    vocabulary, keys = hico_vocabulary(), [f"anno_{subset}", f"list_{subset}"]
    with reading(path) as checked, matlab_layout(" and ".join(keys)):
        variables = load_mat(checked, keys)
        if len(variables) < len(keys):
            raise InputError(f"is not HICO's anno.mat: it lacks {' or '.join(keys)}")
        labels, names = variables[keys[0]], [str(n.item()) for n in variables[keys[1]].flat]
        if labels.shape != (len(vocabulary.combinations), len(names)):
            raise InputError(f"{keys[0]}: is not one row per class and one column per image")
        classes, images = np.nonzero(labels == 1)
    shown = np.zeros((len(names), len(vocabulary.objects)), bool)
    shown[images, np.array(vocabulary.combinations)[classes, 1]] = True
    return ImageLabels(tuple(names), shown)
