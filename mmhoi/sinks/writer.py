"""The files of a run. None gets its name before it is whole, and a stop loses nothing."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from mmhoi.errors import InputError
from mmhoi.inference.results import FrameUpdate, HOIResult
from mmhoi.io.outputs import check_outputs, holding, output_path, remove_output, set_aside
from mmhoi.io.records import entries_of
from mmhoi.io.remote import Remote
from mmhoi.io.sources import Source
from mmhoi.io.spreadsheets import csv_row
from mmhoi.io.video_reader import VIDEO_SUFFIXES, VideoFrame
from mmhoi.sinks.drawings import Drawings
from mmhoi.sinks.growing_file import partial_path
from mmhoi.sinks.journal import PARTIAL, Entry, Journal
from mmhoi.sinks.tables import (
    COLUMNS,
    EPISODES,
    GAPS,
    INTERACTIONS,
    ZONES,
    Table,
    ZoneSummary,
    episode_row,
    interaction_rows,
)
from mmhoi.structures.episodes import Episode
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import Vocabulary

PREDICTIONS = "predictions.jsonl"
_FRAME_LINE = re.compile(rb'\{"file_name": "(.*?)", "frame": ')
_HOST_PREFIX = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+)_")


class Sink:
    """Gets a run's results in order. This base class writes nothing."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Wrap the whole run: every other call comes within this block."""
        yield

    def look_up(
        self,
        name: str,
        image: np.ndarray,
        given: Instances | None,
        vocabulary: Vocabulary,
        frame: VideoFrame | None = None,
    ) -> Entry:
        """Return what an earlier, stopped run knew of an image or frame."""
        return Entry()

    def add_image(self, source: Source, image: np.ndarray, result: HOIResult, entry: Entry) -> None:
        """Take an image's result."""

    def add_frame(
        self, source: Source, frame: VideoFrame, update: FrameUpdate, entry: Entry
    ) -> None:
        """Take a frame's result, and the episodes that ended before it."""

    def add_episodes(self, source: Source, episodes: Sequence[Episode]) -> None:
        """Take episodes of a video. Those of live sources come in turns."""

    def add_gap(self, source: Source, start: float, end: float | None, cause: str) -> None:
        """Take the time in which a live source was broken off. With no ``end``, it still is."""

    def end_video(self, source: Source, time: float) -> None:
        """End a video at ``time``."""

    def flush(self) -> None:
        """Follow the last source. This may take long, and may be stopped."""

    def close(self) -> None:
        """End a run that is whole."""

    def abandon(self, cause: BaseException) -> None:
        """End a run that was stopped."""


class ResultWriter(Sink):
    """Writes into one folder. It refuses at once what it may not overwrite.

    Args:
        other_inputs: Files besides the sources that must not be overwritten.
        origin: Where the boxes come from; every line states it.
        model_ids: Texts that each identify the model. A stopped run goes on under any of them.
        settings: All else that a result depends on besides its frame, as plain data.
        zones: The names of the zones, if any.
    """

    def __init__(
        self,
        folder: Path,
        sources: Sequence[Source],
        other_inputs: Sequence[Path],
        vocabulary: Vocabulary,
        origin: str,
        model_ids: Sequence[str],
        settings: Sequence[object],
        draw: bool,
        csv: bool,
        zones: Sequence[str] = (),
    ) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file; name a folder to write into")
        self.folder = folder
        self.origin = origin
        inputs = [*other_inputs, *(s.content for s in sources if isinstance(s.content, Path))]
        self.table_names = [INTERACTIONS] * csv + [EPISODES] * any(s.is_video for s in sources)
        self.table_names += [ZONES] * bool(zones)
        self.has_zones = bool(zones)
        self.summaries = defaultdict[Source, ZoneSummary](ZoneSummary)
        live = [s for s in sources if s.is_video and isinstance(s.content, int | Remote)]
        tables = [folder / name for name in self.table_names + [GAPS] * bool(live)]
        check_outputs([folder / PREDICTIONS, folder / PARTIAL], "predictions", inputs)
        check_outputs([*tables, *map(partial_path, tables)], "table", inputs)
        self.drawings = Drawings(folder, sources, inputs) if draw else None
        forms = [[origin, [model_id, *settings]] for model_id in model_ids]
        self.journal = Journal(folder, forms, vocabulary)
        self.irreplaceable = any(source.is_fleeting for source in sources)
        self.names = [*(source.name for source in sources), *vocabulary.objects, *vocabulary.verbs]
        self.names.append(json.dumps(settings, ensure_ascii=False))  # It has the typed phrases.
        self.names += zones
        self.tables: dict[str, Table] = {}
        self.stack = ExitStack()
        self.lines: TextIO | None = None
        # A run at a camera or a stream keeps all that it finds under its names.
        self.to_keep = [folder / PREDICTIONS, *tables] if live else []
        self.to_keep += [path for s in live if self.drawings for path in self.drawings.files_of(s)]

    @contextmanager
    def opened(self) -> Iterator[None]:
        with holding(self.folder):
            self.journal.read_earlier()
            yield

    def _start(self, source: Source) -> None:
        """Precede each result. Files wait for the first, so a mistyped input replaces nothing."""
        self.lines = self.lines or self._open()

    def _open(self) -> TextIO:
        predictions = self.folder / PREDICTIONS
        if _is_unmarked_live_run(predictions):
            tables = (self.folder / name for name in (INTERACTIONS, EPISODES))
            self.to_keep += [predictions, *tables]
        for path in filter(Path.exists, self.to_keep):
            set_aside(path)
        output = output_path(predictions, "predictions", irreplaceable=self.irreplaceable)
        scratch = self.stack.enter_context(output)
        for name in self.table_names:
            self._open_table(name)
        return self.stack.enter_context(scratch.open("w", encoding="utf-8"))

    def _open_table(self, name: str) -> None:
        self.tables[name] = Table(
            self.folder / name, self.names, self.irreplaceable, self.has_zones
        )

    def look_up(
        self,
        name: str,
        image: np.ndarray,
        given: Instances | None,
        vocabulary: Vocabulary,
        frame: VideoFrame | None = None,
    ) -> Entry:
        return self.journal.look_up(name, image, given, vocabulary, frame)

    def add_image(self, source: Source, image: np.ndarray, result: HOIResult, entry: Entry) -> None:
        self._start(source)
        if self.drawings:
            self.drawings.add_image(source, image, result)
        self._add_line(result, entry)
        self.summaries[source].add_image(result)
        self._add_summary(source)

    def add_frame(
        self, source: Source, frame: VideoFrame, update: FrameUpdate, entry: Entry
    ) -> None:
        self._start(source)
        self.add_episodes(source, update.result.ended)
        if self.drawings:
            self.drawings.add_frame(source, frame, update)
        self._add_line(update.result, entry, update.weak)

    def add_episodes(self, source: Source, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            self._write(EPISODES, csv_row(episode_row(episode, self.has_zones)))
            self.summaries[source].add_episode(episode)
            if self.drawings:
                self.drawings.add_episode(source, episode)

    def add_gap(self, source: Source, start: float, end: float | None, cause: str) -> None:
        if GAPS not in self.tables:  # Most runs have none.
            self._open_table(GAPS)
        self._write(GAPS, csv_row([source.name, start, end, cause]))

    def end_video(self, source: Source, time: float) -> None:
        self._add_summary(source)
        if self.drawings:
            self.drawings.end_video(source, time)

    def close(self) -> None:
        """Give the files their final names."""
        if self.lines is None:
            return
        self.stack.close()
        outdated = COLUMNS.keys() - self.tables.keys()
        while self.tables:
            self.tables.popitem()[1].close(is_whole=True)
        for name in outdated:
            with suppress(InputError):  # An earlier run's table is outdated; another's stays.
                remove_output(self.folder / name, "table")
        self.journal.close(is_whole=True)

    def abandon(self, cause: BaseException) -> None:
        """Leave what is finished under partial names."""
        # On a full disk these fail too, and the cause has been raised already.
        with suppress(OSError):
            self.stack.__exit__(type(cause), cause, None)
        if self.drawings:
            self.drawings.abandon()
        for table in self.tables.values():
            with suppress(OSError):
                table.close(is_whole=False)
        self.journal.close(is_whole=False)

    def _add_line(self, result: HOIResult, entry: Entry, weak: HOIResult | None = None) -> None:
        self.journal.add(entry, result, weak, self.origin)
        self._write(PREDICTIONS, result.line(detector=self.origin))
        if INTERACTIONS in self.table_names:
            self._write(INTERACTIONS, "".join(map(csv_row, interaction_rows(result))))

    def _add_summary(self, source: Source) -> None:
        for row in self.summaries.pop(source, ZoneSummary()).rows():
            self._write(ZONES, csv_row([source.name, *row]))

    def _write(self, file_name: str, text: str) -> None:
        """Add to the predictions or to a table."""
        if file_name in self.tables:
            self.tables[file_name].add(text)
        else:
            assert self.lines is not None
            self.lines.write(text)


def _is_unmarked_live_run(predictions: Path) -> bool:
    """Version 0.2.0 did not record what came from a camera or a stream, so go by the names."""
    if not predictions.is_file() or entries_of(predictions):
        return False
    with predictions.open("rb") as lines:
        videos = {
            name[1].decode(errors="replace") for name in map(_FRAME_LINE.match, lines) if name
        }
    file_suffixes = (*VIDEO_SUFFIXES, ".gif")
    return any(
        _HOST_PREFIX.match(name) or not name.lower().endswith(file_suffixes) for name in videos
    )
