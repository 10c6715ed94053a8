"""An endless sampler that can resume at any position."""

import math
from collections.abc import Iterator, Sized
from itertools import count, islice

import numpy as np
from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from mmhoi.errors import InputError
from mmhoi.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class ResumableSampler(Sampler):
    """Yields ``(image, seed)`` forever. All ranks share one stream, and take its items in turn.

    Both values depend only on the position in the stream. So neither the number of ranks or
    workers nor a restart changes what is seen, and resuming reads no skipped image.

    Attributes:
        start: How many images all ranks have consumed already.
        is_endless: False for MMEngine's `EpochBasedTrainLoop`, which reads a loader to its end.
    """

    def __init__(self, dataset: Sized, seed: int | None = None, shuffle: bool = True) -> None:
        if not len(dataset):
            raise InputError("the training data has no images")
        self.size = len(dataset)
        self.seed = seed or 0
        self.shuffle = shuffle
        self.rank, self.world_size = get_dist_info()
        self.start = 0
        self.is_endless = True

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch, unless the stream is endless."""
        if not self.is_endless:
            self.start = epoch * self.size

    def __len__(self) -> int:
        return math.ceil(self.size / self.world_size)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        current_epoch = None
        positions = count(self.start + self.rank, self.world_size)
        for position in islice(positions, None if self.is_endless else len(self)):
            epoch, index = divmod(position, self.size)
            if epoch != current_epoch:
                current_epoch = epoch
                random = np.random.default_rng([self.seed, epoch])
                order = random.permutation(self.size) if self.shuffle else np.arange(self.size)
                seeds = random.integers(2**32, size=self.size)
            yield int(order[index]), int(seeds[index])
