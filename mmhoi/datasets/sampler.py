"""A stream of training images that can start anywhere."""

from collections.abc import Iterator, Sized
from itertools import count

import numpy as np
from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from mmhoi.errors import InputError
from mmhoi.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class ResumableSampler(Sampler):
    """Yields ``(image, seed)`` without end; the ranks take turns at one stream.

    Both follow from the position in the stream alone. So neither the number of ranks or
    workers nor a restart changes what is seen, and resuming reads no skipped image.

    Attributes:
        start: How many images all ranks have consumed already.
    """

    def __init__(self, dataset: Sized, seed: int | None = None, shuffle: bool = True) -> None:
        if not len(dataset):
            raise InputError("the training data has no images")
        self.size, self.seed, self.shuffle = len(dataset), seed or 0, shuffle
        self.rank, self.world_size = get_dist_info()
        self.start = 0

    def __len__(self) -> int:
        return -(-self.size // self.world_size)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        drawn = None
        for position in count(self.start + self.rank, self.world_size):
            epoch, place = divmod(position, self.size)
            if epoch != drawn:
                random, drawn = np.random.default_rng([self.seed, epoch]), epoch
                order = random.permutation(self.size) if self.shuffle else np.arange(self.size)
                seeds = random.integers(2**32, size=self.size)
            yield int(order[place]), int(seeds[place])
