"""Hits that a user has marked right or wrong, as examples to teach from."""

from collections.abc import Mapping, Sequence
from functools import partial

from mmhoi.errors import InputError
from mmhoi.index.hits import PairKey
from mmhoi.index.rows import Frame
from mmhoi.inference.predictor import Predictor
from mmhoi.structures.lessons import Lesson
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.teaching.examples import Course, Example, Label, lesson_on_subject


def course_of_marks(
    predictor: Predictor,
    phrase: str,
    marks: Mapping[PairKey, bool],
    frames: Sequence[Frame],
    names: Mapping[int, str],
) -> Course:
    """Return the lesson for a phrase, and its examples. Marks on dropped files are left out.

    Args:
        names: The name of each frame's content.
    """
    lesson = _lesson_for(predictor, phrase)
    examples = []
    for frame in frames:
        truth: dict[tuple[int, int], bool] = {}
        for key, is_right in marks.items():
            if key.frame == frame.id:
                pair = key.subject, NO_OBJECT if lesson.is_on_subject else key.obj
                truth[pair] = truth.get(pair, False) or is_right
        labels = [Label(0, *pair, is_true) for pair, is_true in truth.items()]
        read = partial(getattr, frame, "blank")
        examples.append(Example(names.get(frame.content, ""), read, labels, frame.instances))
    return Course([lesson], examples)


def _lesson_for(predictor: Predictor, text: str) -> Lesson:
    """A verb with a class is taught on pairs. Any other phrase is a name, on the subject."""
    prompts = predictor.prompts([text])
    if len(prompts.phrases) > 1:
        raise InputError(f"teach one of the choices of {text!r} at a time")
    (phrase,) = prompts.phrases
    action = phrase.actions[0]
    if phrase.is_plain and action in prompts.taught:
        earlier, start, _ = prompts.taught[action]
        return Lesson(earlier.name, (start,), earlier.is_denial)
    if phrase.is_plain and action.label != NO_OBJECT and action == action.general:
        return Lesson(action.verb, (action,))
    return lesson_on_subject(text)
