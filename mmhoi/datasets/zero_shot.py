"""Training labels under HICO-DET's zero-shot protocols."""

from dataclasses import replace

from mmhoi.structures.annotations import Annotations
from mmhoi.vocabularies.hico import unseen_classes


def set_aside(annotations: Annotations, protocol: str) -> Annotations:
    """Mark the labels of the unseen classes of "rf-uc", "nf-uc", "uo" or "uv" as ignored."""
    unseen = unseen_classes(annotations.vocabulary, protocol)
    return replace(annotations, ignored=annotations.ignored | unseen[annotations.classes])
