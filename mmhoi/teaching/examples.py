"""What a user teaches from: folders named for what they show, or annotations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmhoi.datasets.truth import GroundTruth
from mmhoi.errors import InputError
from mmhoi.io.frames import read_still
from mmhoi.io.images import ImageFile
from mmhoi.io.sources import list_sources
from mmhoi.structures.actions import Action
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.english import words_of
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.lessons import Lesson
from mmhoi.structures.names import NameTable, join_names, name_key
from mmhoi.structures.phrases import parse_phrase
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

COUNTER_EXAMPLES = "none"
SAME_BOX_IOU = 0.7


class Label(NamedTuple):
    """Whether a lesson's name is true of a subject, or of a pair. Those are instance indices."""

    lesson: int
    subject: int
    obj: int
    is_true: bool


@dataclass(frozen=True)
class Example:
    """One image.

    Attributes:
        given: Its true boxes. Without them, the labels are those of its main subject. If they
            have their features already, `read` need give only the image's shape.
    """

    name: str
    read: Callable[[], np.ndarray]
    labels: Sequence[Label]
    given: Instances | None = None


class Course(NamedTuple):
    """Lessons that are not fitted yet, and the examples whose labels index them."""

    lessons: list[Lesson]
    examples: list[Example]


def from_folders(root: Path) -> Course:
    """Each subfolder is a name. The images of all the others are its counter-examples."""
    folders = sorted(path for path in root.iterdir() if path.is_dir() and path.name[0] != ".")
    names = NameTable(path.name for path in folders if name_key(path.name) != COUNTER_EXAMPLES)
    if not names.names or len(folders) < 2:
        raise InputError(
            f"{root}: needs a folder of images for each name, such as 'wearing a helmet', and "
            f"beside a single name the folder {COUNTER_EXAMPLES!r}, with counter-examples"
        )
    lessons = [lesson_on_subject(name) for name in names.names]
    examples = []
    for folder in folders:
        (shown,) = join_names([folder.name], names.names)
        labels = [Label(lesson, 0, NO_OBJECT, lesson == shown) for lesson in range(len(lessons))]
        for source in list_sources(folder):
            if source.is_video:
                raise InputError(f"{folder / source.name}: is a video; teach from images")
            name = f"{folder.name}/{source.name}"
            examples.append(Example(name, partial(read_still, source), labels))
    return Course(lessons, examples)


def from_annotations(truth: Annotations, paths: Sequence[Path], model: Vocabulary) -> Course:
    """Each verb is a name, on pairs. With no object that the model detects, it is on the subject.

    Whatever is not annotated is false, unless it is ignored or its subject is unlabelled.
    """
    own = truth.vocabulary
    classes = join_names(own.objects, model.objects)
    if strangers := [own.objects[n] for n in own.subjects if classes[n] not in model.subjects]:
        raise InputError(
            f"the model does not take a {strangers[0]!r} for a subject. For other subjects, "
            "train one with configs/custom/from_default.py"
        )
    lessons, lesson_of = _lessons_of(own, classes)
    if not lessons:
        raise InputError("the annotations hold no interaction to teach")
    ground_truth = GroundTruth(truth, len(own.verbs), SAME_BOX_IOU)
    examples = []
    for index, path in enumerate(paths):
        instances = ground_truth.instances(index)
        labels = _labels(ground_truth, index, lessons, lesson_of)
        is_known = classes[instances.labels] >= 0
        rows = np.append(is_known.cumsum() - 1, NO_OBJECT).tolist()
        labels = [one._replace(subject=rows[one.subject], obj=rows[one.obj]) for one in labels]
        given = replace(instances, labels=classes[instances.labels]).take(is_known)
        file = ImageFile(str(path), tuple(truth.sizes[index, ::-1].tolist()), truth.apply_exif)
        examples.append(Example(str(truth.file_names[index]), file.read, labels, given))
    return Course(lessons, [example for example in examples if example.labels])


def lesson_on_subject(name: str) -> Lesson:
    """Return the lesson, not yet fitted, for a name that is judged on the subject."""
    try:
        phrase = parse_phrase(name, ())
    except InputError:  # Such as "A". It needs no meaning.
        return Lesson(name, (Action(f"do_{name_key(name)}"),))
    return Lesson(name, (phrase.denied or phrase.actions[0],), is_denial=phrase.denied is not None)


def _lessons_of(own: Vocabulary, classes: np.ndarray) -> tuple[list[Lesson], np.ndarray]:
    """Return the lessons, and the (verbs, objects + 1) index of each combination's, or -1."""
    lessons: dict[tuple[str, bool], Lesson] = {}
    keys = []
    for (verb, obj), (_, label) in zip(own.combination_names(), own.combinations, strict=True):
        is_on_pairs = bool(obj) and classes[label] >= 0
        name = verb if is_on_pairs else f"{verb} {obj}".strip()
        keys.append(key := (name, is_on_pairs))
        if name_key(verb) == name_key("no_interaction"):
            continue
        if is_on_pairs:
            start = Action("_".join(words_of(verb)), int(classes[label]))
            lessons[key] = Lesson(name, (*(lessons[key].starts if key in lessons else ()), start))
        else:
            lessons[key] = lesson_on_subject(name)
    numbers = {key: number for number, key in enumerate(lessons)}
    return list(lessons.values()), own.table([numbers.get(key, -1) for key in keys], -1)


def _labels(
    truth: GroundTruth, image: int, lessons: Sequence[Lesson], lesson_of: np.ndarray
) -> list[Label]:
    """Return the labels of one image, with the indices of `GroundTruth.instances`."""
    instances = truth.instances(image)
    vocabulary = truth.annotations.vocabulary
    pairs = Pairing(vocabulary, acts_alone=True)(instances.labels)
    positive, ignored = truth.assign(image, instances, pairs, SAME_BOX_IOU)
    of_cells = lesson_of[:, np.append(instances.labels, NO_OBJECT)[pairs[:, 1]]].T  # (P, verbs)
    # A subject with no box of a lesson's class still counts against a lesson on the subject.
    subjects = np.unique(pairs[:, 0]).tolist()
    cells: dict[tuple[int, int, int], list[tuple[int, int]]] = {
        (number, subject, NO_OBJECT): []
        for number, lesson in enumerate(lessons)
        for subject in subjects
        if lesson.is_on_subject
    }
    for row, verb in np.argwhere(of_cells >= 0).tolist():
        number = int(of_cells[row, verb])
        subject, obj = pairs[row].tolist()
        key = number, subject, NO_OBJECT if lessons[number].is_on_subject else obj
        cells.setdefault(key, []).append((row, verb))
    is_unlabelled = {subject: ignored[pairs[:, 0] == subject].all() for subject in subjects}
    labels = []
    for (number, subject, obj), own in cells.items():
        is_true = any(positive[cell] for cell in own)
        if is_true or not (is_unlabelled[subject] or any(ignored[cell] for cell in own)):
            labels.append(Label(number, subject, obj, is_true))
    return labels
