"""The encoder that reads the detector's features of each box, and of the whole image."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from mmhoi.errors import InputError
from mmhoi.perception.detectors.base import Grid
from mmhoi.perception.encoders.base import DetectorFeatures
from mmhoi.perception.interfaces import BoxMap
from mmhoi.registry import MODELS
from mmhoi.structures.instances import Instances


@MODELS.register_module()
class GridFeatures(DetectorFeatures):
    """Gives ``box``, the (1, 2) ``input_size`` of the detector, and its backbone's last map.

    The map is ``grid``, (H * W, C) row by row, with its (1, 2) ``grid_shape``.

    Args:
        mean_only: Give only the map's (1, C) mean, as ``grid_mean``.
    """

    def __init__(self, detector_channels: Mapping[str, int], mean_only: bool = False) -> None:
        if not {"box", "grid"} <= detector_channels.keys():
            raise InputError("GridFeatures needs a detector with the maps box and grid")
        super().__init__(detector_channels["box"])
        self.channels["grid_mean" if mean_only else "grid"] = detector_channels["grid"]
        self.mean_only = mean_only

    def forward(
        self, image: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> dict[str, np.ndarray]:
        grid = maps["grid"]
        assert isinstance(grid, Grid)
        own = self.read_grid(grid.features, torch.tensor(grid.input_size))
        features = {name: tensor.cpu().numpy() for name, tensor in own.items()}
        return super().forward(image, instances, maps) | features

    def read_grid(self, features: Tensor, input_size: Tensor) -> dict[str, Tensor]:
        """Return all but ``box``, from the (C, H, W) map and the (2,) width and height."""
        cells = features.float().flatten(1).T
        own = {"input_size": input_size.float()[None]}
        if self.mean_only:
            return own | {"grid_mean": cells.mean(dim=0, keepdim=True)}
        shape = torch.stack([torch.as_tensor(side) for side in features.shape[1:]])
        return own | {"grid": cells, "grid_shape": shape[None]}
