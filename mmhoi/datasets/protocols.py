"""The evaluation protocols that choose among a dataset's labels.

HICO-DET's zero-shot protocols hide some classes from training. UnRel's three test sets keep the
triplets that a model trained on HICO-DET can name.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import unseen_classes
from mmhoi.structures.names import join_names, name_key
from mmhoi.structures.vocabulary import Vocabulary

# UnRel's name, and HICO-DET's. Every other name is the same in both, or has no counterpart.
HICO_NAMES = {"bike": "bicycle", "plane": "airplane", "sofa": "couch", "table": "dining_table"}


def ignore_unseen_classes(annotations: Annotations, protocol: str) -> Annotations:
    """Mark the labels of the unseen classes of "rf-uc", "nf-uc", "uo" or "uv" as ignored."""
    unseen = unseen_classes(annotations.vocabulary, protocol)
    return replace(annotations, ignored=annotations.ignored | unseen[annotations.classes])


def unrel_subsets(annotations: Annotations, vocabulary: Vocabulary) -> dict[str, Annotations]:
    """Return the triplets whose verb the model knows, in the model's ``vocabulary``.

    split3 has all of them, split2 those of people, and split1 those of people with an object
    that the model knows. Other object classes are appended to the vocabulary.
    """
    objects = tuple(HICO_NAMES.get(name_key(name), name) for name in annotations.vocabulary.objects)
    renamed = replace(annotations, vocabulary=replace(annotations.vocabulary, objects=objects))
    joined = renamed.in_vocabulary(vocabulary)
    known_verb = joined.verbs < len(vocabulary.verbs)
    person = join_names(["person"], joined.vocabulary.objects)
    human_subject = np.isin(joined.labels[joined.subjects], person)
    known_object = joined.object_labels < len(vocabulary.objects)
    masks = {
        "split1": known_verb & human_subject & known_object,
        "split2": known_verb & human_subject,
        "split3": known_verb,
    }
    return {
        name: _keep_triplets(joined, mask, len(vocabulary.verbs)) for name, mask in masks.items()
    }


def _keep_triplets(annotations: Annotations, keep: np.ndarray, num_verbs: int) -> Annotations:
    """Keep these triplets, their images, and the first ``num_verbs`` verbs."""
    kept = annotations.select_interactions(keep)
    full = kept.vocabulary
    known = [verb < num_verbs for verb, _ in full.combinations]
    vocabulary = replace(
        full,
        verbs=full.verbs[:num_verbs],
        combinations=tuple(compress(full.combinations, known)),
        train_counts=full.train_counts and tuple(compress(full.train_counts, known)),
    )
    return replace(kept, vocabulary=vocabulary).select(np.unique(kept.interaction_images))
