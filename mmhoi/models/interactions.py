"""From a head's scores to each image's interactions."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary


class InteractionDecoder:
    """Multiplies in the detection scores (VS-GATs' equation 15), and drops impossible verbs.

    Args:
        valid_only: Give an object only the verbs that the vocabulary lists for it.
    """

    def __init__(self, vocabulary: Vocabulary, valid_only: bool) -> None:
        valid = vocabulary.table(True, False).T
        with_object, alone = valid[:-1], valid[-1:]
        takes_object = with_object.any(axis=0, keepdims=True) | ~alone
        if not valid_only:
            with_object = np.repeat(takes_object, len(with_object), axis=0)
        # After the objects come a row for classes not in the vocabulary, and NO_OBJECT's.
        self.allowed = np.concatenate([with_object, takes_object, alone])

    def __call__(
        self, scores: Tensor, batch: HOIBatch, samples: Sequence[HOIDataSample]
    ) -> list[HOIDataSample]:
        """Give each sample its ``prediction``, from the batch's (P, V) scores."""
        subject, thing = batch.scores[batch.pairs].unbind(dim=1)
        final = scores * (subject * thing.masked_fill(batch.objectless, 1))[:, None]
        rows = batch.object_labels.clamp(max=len(self.allowed) - 2).cpu().numpy()
        bounds = np.cumsum([len(sample.pairs) for sample in samples])[:-1]
        per_image = (
            np.split(a, bounds) for a in (final.detach().cpu().numpy(), self.allowed[rows])
        )
        for sample, own_scores, allowed in zip(samples, *per_image, strict=True):
            pairs, verbs = np.nonzero(allowed)
            sample.prediction = ImagePrediction(
                file_name=sample.file_name,
                boxes=sample.ori_boxes,
                labels=sample.instances.labels,
                box_scores=sample.instances.scores,
                subjects=sample.pairs.indices[pairs, 0],
                objects=sample.pairs.indices[pairs, 1],
                verbs=verbs,
                scores=own_scores[pairs, verbs],
            )
        return list(samples)
