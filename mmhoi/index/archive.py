"""`Archive`: searching an index, with the code that scores new images."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np

from mmhoi.checkpoint.paths import checkpoint_path
from mmhoi.compat.memory import release_freed_memory
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.index.hits import Hit, PairKey, Scored, make_hit
from mmhoi.index.likeness import Likeness
from mmhoi.index.marks import course_of_marks
from mmhoi.index.rows import File, Frame
from mmhoi.index.search import Search
from mmhoi.index.store import Store
from mmhoi.index.vectors import check_encoder, manifest_of
from mmhoi.inference.loading import load_checkpoint
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.io.sources import Input
from mmhoi.notices import notify
from mmhoi.structures.lessons import Lesson
from mmhoi.structures.names import NameTable
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.teaching.checkpoint import merged_lessons, write_taught
from mmhoi.teaching.teacher import Report, Teacher

DEFAULT_TOP = 100


class Archive:
    """An index that `mmhoi index` made, and the model that asks it. Threads may share one.

    >>> archive = Archive("index")
    >>> for hit in archive.search("not wearing a helmet", top=3):
    ...     print(hit.path, hit.time, hit.score)
    /photos/site/gate.mp4 41.5 0.99

    Args:
        model: The default model, or any checkpoint with the index's encoder, such as a taught one.
        precision: That of the networks that read the image of ``like``.
    """

    def __init__(
        self,
        index: PathLike,
        model: PathLike | None = None,
        device: str | None = None,
        precision: str = "auto",
    ) -> None:
        self.folder = Path(index)
        self.store = Store(self.folder)
        self.source = checkpoint_path(model)
        loaded = load_checkpoint(model, device, precision)
        check_encoder(manifest_of(loaded, model), self.store.manifest, self.folder)
        self.predictor = Predictor(TorchBackend(loaded))
        self._objects = tuple(
            NameTable([*loaded.vocabulary.objects, *self.store.manifest.objects]).names
        )

    def __len__(self) -> int:
        """The number of its images and videos."""
        return self.store.count("files")

    def search(
        self,
        find: str | Sequence[str] = (),
        *,
        like: Input | None = None,
        top: int = DEFAULT_TOP,
        threshold: float | None = None,
        exact: bool = False,
        progress: bool = False,
    ) -> list[Hit]:
        """Return the best images, and the best moment of each track in a video, best first.

        Args:
            find: Phrases or taught names, as `HOIInferencer` takes them.
            like: An image. Subjects score by their likeness to its main one; with phrases, the
                answers' scores are multiplied by that.
            top: The most hits to return.
            threshold: As for `HOIInferencer`.
            exact: Score every image of a large index, and not only a shortlist.
        """
        texts = [find] if isinstance(find, str) else list(find)
        if not texts and like is None:
            raise InputError("name a phrase to search for, or an image to find the like of")
        if not (isinstance(top, Integral) and top >= 1):
            raise InputError(f"top is a whole number from 1 up, not {top}")
        manifest = self.store.manifest
        prompts = self.predictor.prompts(texts, manifest.objects) if texts else None
        likeness = None if like is None else Likeness(self.predictor, like, manifest)
        search = Search(self.store, self.predictor, prompts, likeness, threshold)
        hits = self._hits(search.best(int(top), exact, progress), search.vocabulary)[:top]
        release_freed_memory()
        _tell_missing(hits)
        return hits

    def hit(self, id: int) -> Hit:
        """Return the image or the moment that has this `Hit.id`, with its boxes and no answers."""
        if not (hits := self.hits([id])):
            raise InputError(f"{self.folder}: holds no image with the id {id}")
        return hits[0]

    def hits(self, ids: Iterable[int]) -> list[Hit]:
        """Return `hit` for each id that the index holds, once for each copy of its file."""
        frames = self.store.frames([id for id in ids if 0 <= id < 2**63], self._objects, labels=())
        vocabulary = replace(self.predictor.vocabulary, objects=self._objects)
        none = np.zeros((0, 2), int)
        scored = [Scored(one, one.instances.interacting(none, none, none)) for one in frames]
        return self._hits(scored, vocabulary)

    def teach(self, phrase: str, marks: Mapping[str, bool], out: PathLike) -> Report:
        """Write a copy of the model that has learned from hits which were marked right or wrong.

        >>> report = archive.teach("smoking", {hit.key(hit.interactions[0]): True, ...}, "mine.pth")
        >>> better = Archive("index", "mine.pth").search("smoking")
        """
        lesson, report = self.learn(phrase, marks)
        write_taught(self.source, self.predictor.backend.lessons, [lesson], out)
        return report

    def learn(self, phrase: str, marks: Mapping[str, bool]) -> tuple[Lesson, Report]:
        """Return what `teach` would add to the model, and its report."""
        marked = {PairKey.parse(key): bool(is_right) for key, is_right in marks.items()}
        frames = self.store.frames({key.frame for key in marked}, self._objects)
        names = {file.content: file.name for file in self._files(frames)}
        course = course_of_marks(self.predictor, phrase, marked, frames, names)
        (lesson,), (report,) = Teacher(self.predictor, course)()
        return lesson, report

    def with_lesson(self, lesson: Lesson) -> "Archive":
        """Return one whose model knows a lesson too. It shares the networks and the index."""
        backend = copy(self.predictor.backend)
        backend.lessons = merged_lessons(backend.lessons, [lesson])
        taught = copy(self)
        taught.predictor = Predictor(backend)
        return taught

    def _files(self, frames: Iterable[Frame]) -> list[File]:
        files = self.store.files(content={frame.content for frame in frames})
        return sorted(files, key=lambda file: file.name)

    def _hits(self, scored: Sequence[Scored], vocabulary: Vocabulary) -> list[Hit]:
        """Each copy of a file is a hit."""
        files = defaultdict(list)
        for file in self._files(one.frame for one in scored):
            files[file.content].append(file)
        return [
            make_hit(one, file, vocabulary, self.folder)
            for one in scored
            for file in files[one.frame.content]
        ]


def _tell_missing(hits: Sequence[Hit]) -> None:
    if missing := [hit for hit in hits if not hit.is_in_place]:
        notify(
            f"The files of {len(missing):,} hits have moved or changed, such as {missing[0].path}. "
            "Run `mmhoi index` on their present place; it embeds no unchanged file again"
        )
