"""A checkpoint's record of the images that it was trained on."""

import hashlib
from pathlib import PurePath

import numpy as np
import torch
from torch import Tensor

from mmhoi.errors import InputError


def image_marks(file_names: np.ndarray) -> Tensor:
    """Return an (I,) 64-bit hash of each name; a checkpoint need not give the names away."""
    names = (PurePath(name).as_posix().encode() for name in file_names.tolist())
    hashes = b"".join(hashlib.blake2b(name, digest_size=8).digest() for name in names)
    return torch.from_numpy(np.frombuffer(hashes, "<i8").copy())


def refuse_trained_images(file_names: np.ndarray, trained: Tensor, source: object) -> None:
    """Raise if a model is about to be tested on images that it has learned from."""
    seen = torch.isin(image_marks(file_names), trained).numpy()
    if seen.any():
        raise InputError(
            f"{source} was trained on {seen.sum()} of these {len(seen)} images (such as "
            f"{file_names[seen][0]}), so its score would be too high. Test it on its own split, "
            "or pass --allow-trained-images"
        )
