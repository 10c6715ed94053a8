"""The part of the vision-language head that trains on images."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.structures.vocabulary import Vocabulary


class Adapter(nn.Module):
    """What training on images adds to the logits. It starts at nothing.

    Args:
        cues: How many (P, V) terms of the fusion each verb may weigh anew.
    """

    def __init__(self, vocabulary: Vocabulary, channels: int, crop_channels: int, cues: int):
        super().__init__()
        verbs = len(vocabulary.verbs)
        self.crop = nn.Linear(crop_channels, channels)
        nn.init.normal_(self.crop.weight)  # An embedding has length 1.
        self.layout = nn.Linear(channels, channels)
        self.changes = nn.ParameterDict(
            {
                "readout": torch.zeros(verbs, channels),
                "layout": torch.zeros(verbs, channels),
                "cues": torch.zeros(verbs, cues),
                "shared_cues": torch.zeros(cues),
                "combinations": torch.zeros(len(vocabulary.combinations)),
            }
        )

    def forward(
        self, layout: Tensor, crops: Tensor, cues: Tensor, combinations: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the (P, C) pair features and the (P, V) changes of the logits.

        Args:
            layout: (P, C) from the prior.
            crops: (P, D) embeddings; zeros for a pair that has none.
            cues: (P, V, cues).
            combinations: (P, V) indices; one past the last where the vocabulary lists none.
        """
        changes = self.changes
        features = F.gelu(self.layout(layout) + self.crop(crops))
        linear = F.linear(features, changes["readout"]) + F.linear(layout, changes["layout"])
        linear = linear * layout.shape[1] ** -0.5
        cue_weights = changes["cues"] + changes["shared_cues"]
        biases = F.pad(changes["combinations"], (0, 1)).index_select(0, combinations.flatten())
        return features, linear + (cues * cue_weights).sum(dim=2) + biases.view_as(linear)
