"""``interactions.csv`` and ``episodes.csv``."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmhoi.inference.results import HOIResult
from mmhoi.io.outputs import move_output, record_output, remove_output
from mmhoi.io.spreadsheets import csv_row
from mmhoi.sinks.growing_file import GrowingFile, partial_path
from mmhoi.structures.episodes import Episode
from mmhoi.structures.predictions import NO_TRACK

Row = Sequence[str | float | None]

INTERACTIONS, EPISODES = "interactions.csv", "episodes.csv"
_PAIR = ("subject_track", "subject", "verb", "object_track", "object")
_BOXES = [f"{role}_{side}" for role in ("subject", "object") for side in ("x1", "y1", "x2", "y2")]
COLUMNS = {
    INTERACTIONS: ("file_name", "frame", "time", *_PAIR, "phrase", "score", *_BOXES),
    EPISODES: ("file_name", *_PAIR, "start", "end", "score", "phrase"),
}


class Table:
    """One of those files. It grows under its partial name.

    Args:
        names: The text that it may come to hold. Beyond ASCII, Excel needs a byte order mark.
        irreplaceable: Its rows cannot be made again.
    """

    def __init__(self, path: Path, names: Iterable[str], irreplaceable: bool) -> None:
        self.path = path
        self.irreplaceable = irreplaceable
        remove_output(partial_path(path), "table")
        record_output(partial_path(path), "table", irreplaceable, grows=True)
        self.file = GrowingFile(partial_path(path))
        mark = "" if all(name.isascii() for name in names) else "\ufeff"
        self.file.append(mark + csv_row(COLUMNS[path.name]))

    def add(self, text: str) -> None:
        """Append the text of some rows."""
        self.file.append(text)

    def close(self, is_whole: bool) -> None:
        """Close the file, and give it its name if it is whole."""
        self.file.close()
        if is_whole:
            move_output(self.file.path, self.path, "table", self.irreplaceable)
        else:
            record_output(self.file.path, "table", self.irreplaceable)


def episode_row(episode: Episode) -> Row:
    """Return an episode's row."""
    cells = [getattr(episode, column) for column in COLUMNS[EPISODES]]
    return [round(cell, 4) if isinstance(cell, float) else cell for cell in cells]


def interaction_rows(result: HOIResult) -> Iterator[Row]:
    """Yield a row for each interaction of an image or frame."""
    found = result.prediction
    numbers = [NO_TRACK] * len(found.labels) if found.tracks is None else found.tracks.tolist()
    # What comes last is what NO_OBJECT indexes.
    tracks = [*(None if number == NO_TRACK else number for number in numbers), None]
    boxes = [*found.boxes.astype(float).round(1).tolist(), [None] * 4]
    for row, (subject, verb, obj, score) in enumerate(result.triplets()):
        first, second = found.subjects[row], found.objects[row]
        yield (
            *(found.file_name, result.frame, result.time),
            *(tracks[first], subject, verb, tracks[second], obj),
            None if found.phrases is None else found.phrases[row],
            round(score, 4),
            *boxes[first],
            *boxes[second],
        )
