"""The Frequency model of the ADG paper's Table 3."""

import torch
from torch import Tensor

from mmhoi.models.backbone import Maps
from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch, rows_by_object
from mmhoi.structures.vocabulary import Vocabulary


@MODELS.register_module()
class FrequencyHead(HOIHead):
    """Scores a verb by its share of the training labels. It has nothing to train.

    Args:
        given_object: Count among the labels of the pair's object class. Without that, the
            model always answers the commonest verbs.
    """

    logits: Tensor

    def __init__(self, vocabulary: Vocabulary, given_object: bool = True) -> None:
        super().__init__()
        counts = torch.from_numpy(vocabulary.table(vocabulary.train_counts or 0, 0)).T.float()
        overall = counts.sum(dim=0, keepdim=True)
        # After the objects come a row for classes not in the vocabulary, and NO_OBJECT's.
        counts = torch.cat([counts[:-1], overall, counts[-1:]])
        if not given_object:
            counts = overall.expand_as(counts)
        shares = counts / counts.sum(dim=1, keepdim=True).clamp(min=1)
        self.register_buffer("logits", shares.logit(eps=1e-7))

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        return HeadOutput({"verb": rows_by_object(self.logits, batch)}, {})
