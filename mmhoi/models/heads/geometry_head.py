"""A small head on box geometry and the object's class, for studies on labels alone."""

import torch
from torch import nn

from mmhoi.models.backbone import Maps
from mmhoi.models.geometry import LAYOUT_CHANNELS, layout_features
from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary


@MODELS.register_module()
class GeometryHead(HOIHead):
    """Two layers and a classifier. Its pair feature is ``pair``.

    Args:
        object_channels: The width of the object's embedding; 0 makes the head object-blind.
    """

    def __init__(
        self, vocabulary: Vocabulary, channels: int = 256, object_channels: int = 50
    ) -> None:
        super().__init__()
        self.pair_channels = {"pair": channels}
        # The last row is for classes that are not in the vocabulary.
        self.objects = nn.Parameter(torch.randn(len(vocabulary.objects) + 1, object_channels))
        self.layers = nn.Sequential(
            nn.Linear(LAYOUT_CHANNELS + object_channels, channels),
            nn.ReLU(inplace=True),
            nn.Linear(channels, channels),
            nn.ReLU(inplace=True),
        )
        self.classifier = nn.Linear(channels, len(vocabulary.verbs))

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        subjects, objects = batch.boxes[batch.pairs].unbind(dim=1)
        geometry = layout_features(subjects, objects, batch.sizes[batch.pair_images])
        classes = batch.labels[batch.pairs[:, 1]].clamp(max=len(self.objects) - 1)
        feature = self.layers(torch.cat([geometry, self.objects.index_select(0, classes)], dim=1))
        return HeadOutput({"verb": self.classifier(feature)}, {"pair": feature})
