"""The encoder of heads that read the detector's features."""

from collections.abc import Mapping

import numpy as np
import torch

from mmhoi.perception.detections import BoxMap
from mmhoi.perception.encoders.base import Encoder
from mmhoi.structures.instances import Instances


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
