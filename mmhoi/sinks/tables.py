"""The tables of a run: of interactions, episodes, zones, and the gaps in live sources."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmhoi.inference.results import HOIResult
from mmhoi.io.outputs import move_output, record_output, remove_output
from mmhoi.io.spreadsheets import csv_row
from mmhoi.sinks.growing_file import GrowingFile, partial_path
from mmhoi.structures.episodes import Episode
from mmhoi.structures.predictions import NO_TRACK

Row = Sequence[str | float | None]

INTERACTIONS = "interactions.csv"
EPISODES = "episodes.csv"
ZONES = "zones.csv"
GAPS = "gaps.csv"
_PAIR = ("subject_track", "subject", "verb", "object_track", "object")
_BOXES = [f"{role}_{side}" for role in ("subject", "object") for side in ("x1", "y1", "x2", "y2")]
COLUMNS = {
    INTERACTIONS: ("file_name", "frame", "time", *_PAIR, "phrase", "score", *_BOXES),
    EPISODES: ("file_name", *_PAIR, "start", "end", "score", "phrase"),
    ZONES: ("file_name", "zone", "verb", "count", "seconds"),
    GAPS: ("file_name", "start", "end", "cause"),
}


class Table:
    """One of those files. It grows under its partial name.

    Args:
        names: The text that it may come to hold. Beyond ASCII, Excel needs a byte order mark.
        irreplaceable: Its rows cannot be made again.
        has_zones: Its interactions or episodes end in their zone.
    """

    def __init__(
        self, path: Path, names: Iterable[str], irreplaceable: bool, has_zones: bool
    ) -> None:
        self.path = path
        self.irreplaceable = irreplaceable
        remove_output(partial_path(path), "table")
        record_output(partial_path(path), "table", irreplaceable, grows=True)
        self.file = GrowingFile(partial_path(path))
        mark = "" if all(name.isascii() for name in names) else "\ufeff"
        zone = ["zone"] if has_zones and path.name in (INTERACTIONS, EPISODES) else []
        self.file.append(mark + csv_row([*COLUMNS[path.name], *zone]))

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


class ZoneSummary:
    """How often, and for how long, each verb occurs in each zone."""

    def __init__(self) -> None:
        self.counts = Counter[tuple[str, str]]()
        self.seconds = defaultdict[tuple[str, str], float](float)

    def add_episode(self, episode: Episode) -> None:
        """Count an episode in each zone that its subject was in, for the time spent there."""
        for zone, seconds in episode.zone_seconds:
            self.add(zone, episode.verb, 1, seconds)

    def add_image(self, result: HOIResult) -> None:
        """Count an image's interactions, which take no time."""
        for interaction in result.interactions if result.zones else ():
            for zone in interaction.zones:
                self.add(zone, interaction.verb, 1, 0)

    def add(self, zone: str, verb: str, count: int, seconds: float) -> None:
        """Add a row of another summary."""
        self.counts[zone, verb] += count
        self.seconds[zone, verb] += seconds

    def rows(self) -> list[tuple[str, str, int, float]]:
        """Return each zone and verb with its count and seconds, the longest of a zone first."""
        keys = sorted(self.counts, key=lambda key: (key[0], -self.seconds[key], -self.counts[key]))
        return [(*key, self.counts[key], round(self.seconds[key], 4)) for key in keys]


def episode_row(episode: Episode, has_zones: bool) -> Row:
    """Return an episode's row."""
    cells = [getattr(episode, column) for column in COLUMNS[EPISODES] + ("zone",) * has_zones]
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
            *([next(iter(result.interactions[row].zones), None)] if result.zones else []),
        )
