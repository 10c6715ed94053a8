"""From examples to fitted lessons, and a report on each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs
from scipy.special import logit
from tqdm import tqdm

from mmhoi.errors import InputError
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import prompts_for
from mmhoi.inference.workers import on_all_cores
from mmhoi.notices import notify
from mmhoi.structures.boxes import box_sizes
from mmhoi.structures.instances import Instances
from mmhoi.structures.lessons import Lesson, logits_of, pair_embeddings
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import DEFAULT_THRESHOLD
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.teaching.examples import Course, Example, Label
from mmhoi.teaching.probe import Samples, auc, fit_probe

LEAST_EXAMPLES = 2  # Images on each side. Fewer could not be checked.
MOST_SAMPLES = 1000  # On each side. A linear probe gains little from more.


class Report(NamedTuple):
    """How well a name was learned. Each example is judged by a fit that has not seen it.

    Attributes:
        untaught_auc: The chance, in percent, that an example outranked a counter-example before.
        found: The percentage of the examples that reach the default threshold, and
            ``false_alarms`` that of the counter-examples.
        is_fitted: False where the examples did not help, so that only the threshold was set.
        doubtful: The images with a label that scores as the other side's usually do.
    """

    name: str
    examples: int
    counter_examples: int
    untaught_auc: float
    auc: float
    found: float
    false_alarms: float
    is_fitted: bool
    doubtful: list[str]


class _Sample(NamedTuple):
    embedding: np.ndarray
    start: float
    is_true: bool
    image: int


class Teacher:
    """Embeds a course's examples with one model, and fits its lessons."""

    def __init__(self, predictor: Predictor, course: Course) -> None:
        self.predictor = predictor
        self.course = course
        phrases = [
            Phrase(f"{number} {start.label}", start.verb, start)
            for number, lesson in enumerate(course.lessons)
            for start in lesson.starts
        ]
        self.prompts = prompts_for(predictor.backend, phrases, predictor.vocabulary.objects)
        self.perception = predictor.perception(self.prompts)

    def __call__(self, progress: bool = False) -> tuple[list[Lesson], list[Report]]:
        """Return the lessons that have enough examples, fitted, and their reports."""
        lessons, examples = self.course
        samples: list[list[_Sample]] = [[] for _ in lessons]
        embedded = on_all_cores(
            self._embed, range(len(examples)), len(examples), self.predictor.backend
        )
        hidden = None if progress else True  # None hides it unless this is a terminal.
        for own in tqdm(embedded, total=len(examples), unit="image", leave=False, disable=hidden):
            for number, sample in own:
                samples[number].append(sample)
        each = zip(lessons, samples, strict=True)
        fitted = [self._fit(lesson, own) for lesson, own in each if _has_enough(lesson, own)]
        if not fitted:
            raise InputError(
                f"too few examples: a name needs {LEAST_EXAMPLES} images that show it, and "
                f"{LEAST_EXAMPLES} that do not"
            )
        return [lesson for lesson, _ in fitted], [report for _, report in fitted]

    def _embed(self, index: int) -> list[tuple[int, _Sample]]:
        """Return the samples of one example, each with its lesson."""
        example = self.course.examples[index]
        image = example.read()
        instances, labels = self._encode(example, image)
        (found,) = self.predictor.score([image], [instances], self.prompts)
        assert found.phrases is not None
        lesson_of = (int(text.split()[0]) for text in found.phrases)
        answers = zip(lesson_of, found.subjects.tolist(), found.objects.tolist(), strict=True)
        starts = dict(zip(answers, logits_of(found.scores).tolist(), strict=True))
        # A pair that is too far apart to be looked at gets no answer, and so needs no lesson.
        labels = [label for label in labels if label[:3] in starts]
        pairs = np.array([label[1:3] for label in labels], int).reshape(-1, 2)
        distinct, rows = np.unique(pairs, axis=0, return_inverse=True)
        embeddings = pair_embeddings(instances, *distinct.T)
        return [
            (label.lesson, _Sample(embeddings[row], starts[label[:3]], label.is_true, index))
            for label, row in zip(labels, rows.ravel(), strict=True)
        ]

    def _encode(self, example: Example, image: np.ndarray) -> tuple[Instances, Sequence[Label]]:
        """Return an example's instances, and its labels as indices of those."""
        if example.given and example.given.features:
            return example.given, example.labels
        (found,) = self.perception.find([image], [example.given] if example.given else None)
        labels = example.labels
        if example.given is None:
            main = main_subject(found.instances, self.predictor.vocabulary.subjects)
            if main is None:
                notify(f"{example.name}: left out, as nobody was found in it")
            labels = [] if main is None else [label._replace(subject=main) for label in labels]
        pairs = [(one.subject, one.subject if one.obj == NO_OBJECT else one.obj) for one in labels]
        return self.perception.encode(
            image, found, only=np.array(pairs, int).reshape(-1, 2)
        ), labels

    def _fit(self, lesson: Lesson, own: list[_Sample]) -> tuple[Lesson, Report]:
        sides = [[sample for sample in own if sample.is_true == side] for side in (True, False)]
        own = [one for side in sides for one in side[:: -(-len(side) // MOST_SAMPLES)]]
        samples = Samples(*map(np.array, zip(*own, strict=True)))
        sign = -1 if lesson.is_denial else 1
        samples = samples._replace(starts=sign * samples.starts)
        probe = fit_probe(samples)
        logits, truth = probe.held_out, samples.truth
        fires = logits >= logit(DEFAULT_THRESHOLD)
        errors = np.where(
            truth, np.median(logits[~truth]) - logits, logits - np.median(logits[truth])
        )
        doubtful = samples.images[np.argsort(-errors)[: ((errors > 0) & (fires != truth)).sum()]]
        report = Report(
            name=lesson.name,
            examples=int(truth.sum()),
            counter_examples=int((~truth).sum()),
            untaught_auc=100 * auc(samples.starts, truth),
            auc=100 * auc(logits, truth),
            found=100 * float(fires[truth].mean()),
            false_alarms=100 * float(fires[~truth].mean()),
            is_fitted=bool(len(probe.weights)),
            doubtful=[self.course.examples[image].name for image in dict.fromkeys(doubtful)],
        )
        weights = tuple(probe.weights.round(5).tolist())
        gain, bias = float(sign * probe.gain), float(probe.bias)
        return structs.replace(lesson, gain=gain, weights=weights, bias=bias), report


def _has_enough(lesson: Lesson, samples: Sequence[_Sample]) -> bool:
    shown, others = (len({s.image for s in samples if s.is_true == side}) for side in (True, False))
    if min(shown, others) < LEAST_EXAMPLES:
        notify(f"{lesson.name}: not taught, as {shown} images show it and {others} do not")
    return min(shown, others) >= LEAST_EXAMPLES


def main_subject(instances: Instances, subjects: Sequence[int]) -> int | None:
    """Return the subject that is largest and surest."""
    claims = np.isin(instances.labels, subjects) * box_sizes(instances.boxes) * instances.scores
    return int(claims.argmax()) if claims.any() else None
