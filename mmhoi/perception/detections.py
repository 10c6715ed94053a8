"""What a detector returns, in either runtime."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mmhoi.structures.instances import Instances

if TYPE_CHECKING:
    from torch import Tensor

# Reads (N, D) features at any (N, 4) boxes of one picture, given in its own pixels.
BoxMap = Callable[["Tensor"], "Tensor"]


@dataclass(frozen=True, eq=False)
class Detections:
    """All that a detector found in one picture.

    Attributes:
        maps: By name. Heads that read the detector's features get those of ``box``.
    """

    instances: Instances
    maps: Mapping[str, BoxMap] = field(default_factory=dict)
