"""The base class of encoders, and the encoder that reads the detector's own features."""

from collections.abc import Mapping

import numpy as np
import torch

from mmhoi.perception.detections import BoxMap
from mmhoi.perception.frozen import Frozen
from mmhoi.structures.instances import Instances


class Encoder(Frozen):
    """An encoder needs only `channels` and `forward`.

    The model passes ``vocabulary`` to its constructor, if that names it.

    Attributes:
        channels: The width of each named feature. That of ``box`` is a head's
            ``feature_channels``.
        reads_maps: Whether the detector must run even where the boxes are given.
    """

    channels: dict[str, int]
    reads_maps = False

    def fetch(self) -> None:
        """Download what lies outside the checkpoint, so that a run without it stops at once."""

    def forward(
        self, picture: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> dict[str, np.ndarray]:
        """Return the same named arrays for every (H, W, 3) BGR picture, even with no instances.

        ``box`` has a row for each instance, and is a head's ``batch.features``. Any other may
        have any number of rows. A `forward` that names ``recall`` is given a `Recall` in videos.
        """
        raise NotImplementedError


class DetectorFeatures(Encoder):
    """Reads the detector's ``box`` map at each instance, be it detected or given."""

    reads_maps = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = {"box": channels}

    def forward(
        self, picture: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> dict[str, np.ndarray]:
        boxes = torch.from_numpy(instances.boxes).to(self.device)
        return {"box": maps["box"](boxes).float().cpu().numpy()}
