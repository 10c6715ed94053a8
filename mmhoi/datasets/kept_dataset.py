"""A dataset for models so small that making the samples would take most of their training."""

from functools import cached_property
from typing import Any

from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.registry import DATASETS


@DATASETS.register_module()
class KeptDataset(HOIDataset):
    """Keeps each sample in memory, unless the pipeline does more than pack it."""

    @cached_property
    def _kept(self) -> dict[int, dict[str, Any]] | None:
        is_fixed = all(type(step) is PackHOIInputs for step in self.pipeline.transforms)
        return {} if is_fixed else None

    def __getitem__(self, key: int | tuple[int, int]) -> dict[str, Any]:
        if self._kept is None:
            return super().__getitem__(key)
        image = key[0] if isinstance(key, tuple) else key
        if image not in self._kept:
            self._kept[image] = super().__getitem__(image)
        return self._kept[image]
