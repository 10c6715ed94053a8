"""What detectors and encoders must offer, whether PyTorch or ONNX Runtime runs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from mmhoi.structures.instances import Instances

if TYPE_CHECKING:
    from torch import Tensor

# Reads (N, D) features at any (N, 4) boxes of one image, given in its own pixels.
BoxMap = Callable[["Tensor"], "Tensor"]
Features = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Detections:
    """All that a detector found in one image.

    Attributes:
        maps: By name. Heads that read the detector's features get those of ``box``.
    """

    instances: Instances
    maps: Mapping[str, BoxMap] = field(default_factory=dict)


class DetectsBoxes(Protocol):
    """A `BoxDetector`, or an exported one."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def name(self) -> str: ...

    @property
    def applies_colour_profiles(self) -> bool: ...

    def fingerprint(self) -> str: ...

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]: ...


class EncodesBoxes(Protocol):
    """An `Encoder`, or an exported one."""

    reads_maps: bool
    pools_patches: bool

    def fingerprint(self) -> str: ...

    def embed_regions(self, image: np.ndarray, regions: np.ndarray) -> np.ndarray: ...

    def load(self) -> None: ...

    def pool_patches(self, patches: np.ndarray, masks: np.ndarray) -> np.ndarray: ...

    def __call__(
        self, image: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> Features: ...
