"""An index, its marks, and what they have taught the model."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from mmhoi.errors import InputError
from mmhoi.index.archive import Archive
from mmhoi.notices import notify, printable
from mmhoi.serve.marks import Marks
from mmhoi.structures.lessons import Lesson
from mmhoi.teaching.checkpoint import write_taught
from mmhoi.teaching.teacher import Report


class Teaching:
    """Only the marks are stored. Each start teaches from them again, to fit the model that runs.

    Attributes:
        untaught: The archive with the model as it was loaded.
        taught: The same with the lessons. It is replaced and never changed, so threads may use it.
        learned: Each taught phrase's lesson, and the report on it.
    """

    def __init__(self, archive: Archive) -> None:
        self.untaught = archive
        self.taught = archive
        self.marks = Marks(archive.folder)
        self.learned: dict[str, tuple[Lesson, Report]] = {}
        self._changing = Lock()
        for phrase in self.marks.taught():
            try:
                self._use(self.learned | {phrase: archive.learn(phrase, self.marks.of(phrase))})
            except InputError as error:
                notify(f"{phrase!r} is not taught again: {error}")

    def teach(self, phrase: str) -> Report:
        """Learn a phrase from all its marks, in place of any earlier lesson."""
        with self._changing:
            lesson, report = self.untaught.learn(phrase, self.marks.of(phrase))
            self.marks.set_taught(phrase, True)
            self._use(self._without(phrase) | {phrase: (lesson, report)})
        return report

    def forget(self, phrase: str) -> None:
        """Drop a phrase's lesson. Its marks stay."""
        with self._changing:
            self.marks.set_taught(phrase, False)
            self._use(self._without(phrase))

    def summary(self) -> dict[str, object]:
        """Return the index's name and size, each phrase's number of marks, and those taught."""
        return {
            "name": printable(self.untaught.folder.absolute().name),
            "files": len(self.untaught),
            "marks": self.marks.counts(),
            "taught": list(self.learned),
        }

    def checkpoint(self) -> bytes:
        """Return the file of the model with all its lessons."""
        if not self.learned:
            raise InputError("nothing has been taught yet")
        with TemporaryDirectory() as folder:
            file = Path(folder, "taught.pth")
            write_taught(self.untaught.source, (), self.taught.predictor.backend.lessons, file)
            return file.read_bytes()

    def _without(self, phrase: str) -> dict[str, tuple[Lesson, Report]]:
        return {other: own for other, own in self.learned.items() if other != phrase}

    def _use(self, learned: dict[str, tuple[Lesson, Report]]) -> None:
        archive = self.untaught
        for lesson, _ in learned.values():  # Of two wordings of one action, the later one holds.
            archive = archive.with_lesson(lesson)
        self.taught = archive
        self.learned = learned
