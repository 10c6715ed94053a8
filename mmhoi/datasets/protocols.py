"""Subsets of the labels: HICO-DET's zero-shot protocols, and UnRel's three test sets."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import unseen_classes
from mmhoi.structures.names import join_names, name_key
from mmhoi.structures.vocabulary import Vocabulary

# UnRel's name, and HICO-DET's. Every other name is the same in both, or has no counterpart.
HICO_NAMES = {"bike": "bicycle", "plane": "airplane", "sofa": "couch", "table": "dining_table"}


def set_aside(annotations: Annotations, protocol: str) -> Annotations:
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
    human = np.isin(
        joined.labels[joined.subjects], join_names(["person"], joined.vocabulary.objects)
    )
    known_object = joined.object_labels < len(vocabulary.objects)
    masks = {
        "split1": known_verb & human & known_object,
        "split2": known_verb & human,
        "split3": known_verb,
    }
    return {name: _only(joined, mask, len(vocabulary.verbs)) for name, mask in masks.items()}


def _only(annotations: Annotations, keep: np.ndarray, verb_count: int) -> Annotations:
    """Keep these triplets, their images, and the first ``verb_count`` verbs."""
    kept = annotations.select_interactions(keep)
    whole = kept.vocabulary
    known = [verb < verb_count for verb, _ in whole.combinations]
    vocabulary = replace(
        whole,
        verbs=whole.verbs[:verb_count],
        combinations=tuple(compress(whole.combinations, known)),
        train_counts=whole.train_counts and tuple(compress(whole.train_counts, known)),
    )
    return replace(kept, vocabulary=vocabulary).select(np.unique(kept.interaction_images))
