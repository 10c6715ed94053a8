"""The vectors that an index stores.

A vector is a pair's embedding; then its *offset*, the logit of a phrase that says nothing; and
then the logit of each of the model's own verbs. So `estimates.py` needs only products with it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mmhoi.errors import InputError
from mmhoi.index.rows import Frame
from mmhoi.index.store import Manifest
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.models import HOIDetector
from mmhoi.models.heads.queries import Kind
from mmhoi.perception.views import VIEWS
from mmhoi.structures.actions import Action
from mmhoi.structures.lessons import logits_of, pair_embeddings
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT

# A logit is stored as its height over the floor, in units that make it as large as the rest.
LOGIT_FLOOR = -10.0
LOGIT_UNIT = 32.0
LEAST_LOGIT, LEAST_OFFSET = -4.0, -7.0  # A pair that reaches neither is not stored.


def manifest_of(model: HOIDetector, source: object) -> Manifest:
    """Return the manifest of the indexes that a model makes."""
    encoder = model.encoder
    if encoder is None or not model.network.head.reads_text:
        raise InputError(f"{source}: an index needs a model that reads crops, as the default does")
    return Manifest(
        encoder=encoder.fingerprint(),
        views=VIEWS if encoder.pools_patches else 1,
        channels=encoder.channels["crop"],
        objects=model.vocabulary.objects,
        verbs=model.vocabulary.verbs,
    )


def check_encoder(own: Manifest, stored: Manifest, folder: object) -> None:
    """Refuse a model whose embeddings are not those of an index."""
    ours, theirs = (
        f"{one.encoder} ({one.views} x {one.channels} numbers a pair)" for one in (own, stored)
    )
    if ours != theirs:
        raise InputError(
            f"{folder}: was made with the encoder {theirs}, and this model has {ours}. Name the "
            "model that made it, or one taught from that, or index again into a new folder"
        )


class VectorMaker:
    """Gives the vectors of encoded frames.

    Attributes:
        perception: Embeds all that any phrase may need.
    """

    def __init__(self, predictor: Predictor, manifest: Manifest) -> None:
        self.predictor = predictor
        self.manifest = manifest
        vocabulary = predictor.vocabulary
        labels = [NO_OBJECT, *range(len(vocabulary.objects))]
        everything = replace(vocabulary, combinations=tuple((0, label) for label in labels))
        _, queries = predictor.backend.columns({Action("do_something"): ""}, vocabulary.objects)
        assert queries is not None
        first = [0] * len(labels)
        says_nothing = queries._replace(
            labels=queries.labels.new_tensor(labels),
            texts=queries.neutral.expand(len(labels), 3, -1),
            rivals=queries.rivals[first],
            similar=queries.similar[first],
            similarity=queries.similarity[first],
            kinds=queries.kinds.new_tensor([Kind.SUBJECT, *[Kind.NEW_VERB] * len(labels[1:])]),
            has_modifiers=queries.has_modifiers[first],
            keeps_own=True,
        )
        self.prompts = Prompts(everything, queries=says_nothing)
        typed = replace(self.prompts, phrases=[Phrase("", "", None)])
        self.perception = predictor.perception(typed)

    def __call__(self, frames: Sequence[Frame]) -> list[pa.Table]:
        """Return the rows of each frame's pairs."""
        instances = [frame.instances for frame in frames]
        scored = self.predictor.score([frame.blank for frame in frames], instances, self.prompts)
        both = zip(frames, scored, strict=True)
        return [self._rows(frame, self._vectors(frame, found)) for frame, found in both]

    def _rows(self, frame: Frame, vectors: np.ndarray) -> pa.Table:
        """Leave out the pairs that no phrase would find, which are most."""
        logits = vectors[:, self.manifest.embedding_width :] * LOGIT_UNIT + LOGIT_FLOOR
        is_likely = (logits[:, 0] > LEAST_OFFSET) | (logits[:, 1:].max(axis=1) > LEAST_LOGIT)
        subjects, objects = frame.pairs.T
        return frame.pair_rows(vectors).filter(is_likely | (subjects == objects))

    def _vectors(self, frame: Frame, found: ImagePrediction) -> np.ndarray:
        subjects, objects = frame.pairs.T
        width = self.manifest.embedding_width
        vectors = np.zeros((len(subjects), self.manifest.vector_width), np.float32)
        vectors[:, :width] = pair_embeddings(frame.instances, subjects, objects)
        count = len(frame.instances.labels)
        row_of_pair = np.full((count, count), -1)
        row_of_pair[subjects, objects] = np.arange(len(subjects))
        others = np.where(found.objects == NO_OBJECT, found.subjects, found.objects)
        rows = row_of_pair[found.subjects, others]
        columns = width + np.where(found.verbs < len(self.manifest.verbs), 1 + found.verbs, 0)
        heights = (logits_of(found.scores) - LOGIT_FLOOR).clip(0) / LOGIT_UNIT
        vectors[rows[rows >= 0], columns[rows >= 0]] = heights[rows >= 0]
        return vectors
