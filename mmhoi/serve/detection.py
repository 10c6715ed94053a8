"""From uploads and their phrases to the lines that `mmhoi detect` writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.inference.results import HOIResult
from mmhoi.inference.thresholds import Thresholds
from mmhoi.perception import Detections
from mmhoi.serve.uploads import Upload
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction, confident

LEAST_WEAK_SCORE = 0.01


@dataclass(frozen=True)
class Question:
    """What one request asks.

    Attributes:
        predictor: Those of one batch share their networks, and differ at most in their lessons.
        weak: Whether to list the interactions that the threshold drops, too.
    """

    predictor: Predictor
    upload: Upload
    phrases: Sequence[str] | None = None
    threshold: float | None = None
    weak: bool = False


class Answer(NamedTuple):
    """A line of a predictions file, and the number of subjects that the model did not judge."""

    line: dict[str, Any]
    unjudged: int


def answer(questions: Sequence[Question]) -> list[Answer]:
    """Answer a batch. The detector runs on all of it at once, whatever the phrases are."""
    perception = questions[0].predictor.backend.perception
    prompts = [question.predictor.prompts(question.phrases) for question in questions]
    images = [question.upload.pixels(perception.applies_colour_profiles) for question in questions]
    each = zip(questions, prompts, images, perception.find(images), strict=True)
    return [_answer(*one) for one in each]


def warm_up(predictor: Predictor) -> None:
    """Load the networks that wait for their first use, so that a damaged one fails at the start."""
    vocabulary = predictor.vocabulary
    image = np.full((240, 320, 3), 128, np.uint8)
    boxes = np.array([[40, 20, 200, 220], [100, 100, 260, 230]])
    labels = np.array([vocabulary.subjects[0], max(0, *(o for _, o in vocabulary.combinations))])
    predictor([image])
    if predictor.backend.reads_text:
        # A known phrase would come from the cache.
        predictor.prompts([f"waving {uuid4().hex[:8]}"])
    predictor([image], given=[Instances.from_boxes(boxes, labels)])


def _answer(question: Question, prompts: Prompts, image: np.ndarray, boxes: Detections) -> Answer:
    predictor = question.predictor
    perception = predictor.perception(prompts)
    (found,) = predictor.score([image], [perception.encode(image, boxes)], prompts)
    found = replace(found, file_name=question.upload.name)
    verbs = prompts.vocabulary.verbs

    def as_line(kept: ImagePrediction) -> dict[str, Any]:
        result = HOIResult(kept, prompts.vocabulary, image.shape[1::-1])
        return result.to_dict() | {"detector": perception.describe()}

    line = as_line(Thresholds(question.threshold, None, verbs, prompts.phrases).apply(found))
    if question.weak:
        strong = {tuple(one.values()) for one in line["interactions"]}
        every = as_line(confident(found, verbs, LEAST_WEAK_SCORE))["interactions"]
        line["weak"] = [one for one in every if tuple(one.values()) not in strong]
    return Answer(line, found.unjudged)
