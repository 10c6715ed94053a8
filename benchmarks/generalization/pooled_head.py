"""A small head on a frozen encoder's pooled features, for quick studies on photographs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.geometry import LAYOUT_CHANNELS, layout_features
from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

PIXEL_SCALE = 0.2  # At full scale, thousands of channels would outweigh the layout's 32.
START_LOGIT = -3


@MODELS.register_module()
class PooledHead(HOIHead):
    """Two layers on the layout, the subject, the object and their union. It gets no class labels.

    Its pair feature is ``pair``, and its encoder is `ResNetFeatures`.
    """

    def __init__(
        self, vocabulary: Vocabulary, encoder_channels: dict[str, int], channels: int = 64
    ) -> None:
        super().__init__()
        if not {"box", "union"} <= set(encoder_channels):
            raise InputError("PooledHead needs model.encoder=dict(type='ResNetFeatures', ...)")
        self.pair_channels = {"pair": channels}
        width = 2 * encoder_channels["box"] + encoder_channels["union"]
        self.pixels = nn.Linear(width, channels, bias=False)
        self.layout = nn.Linear(LAYOUT_CHANNELS, channels)
        self.layers = nn.Sequential(nn.ReLU(), nn.Linear(channels, channels), nn.ReLU())
        self.classifier = nn.Linear(channels, len(vocabulary.verbs))
        nn.init.constant_(self.classifier.bias, START_LOGIT)

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        subjects, objects = batch.boxes[batch.pairs].unbind(dim=1)
        layout = layout_features(subjects, objects, batch.sizes[batch.pair_images])
        union = batch.named_features["union"][_union_rows(batch)]
        parts = (*batch.features[batch.pairs].unbind(dim=1), union)
        pixels = torch.cat([F.layer_norm(part.float(), part.shape[1:]) for part in parts], dim=1)
        feature = self.layers(self.layout(layout) + PIXEL_SCALE * self.pixels(pixels))
        return HeadOutput({"verb": self.classifier(feature)}, {"pair": feature})


def _union_rows(batch: HOIBatch) -> Tensor:
    """Return each pair's row in ``union``, which holds a lower triangle for each image."""
    first_box = torch.searchsorted(batch.instance_images, batch.pair_images)
    first_union = torch.searchsorted(batch.feature_images["union"], batch.pair_images)
    j, i = (batch.pairs - first_box[:, None]).aminmax(dim=1)
    return first_union + i * (i + 1) // 2 + j
