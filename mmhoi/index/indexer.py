"""Bringing an index up to date with some images and videos."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
from tqdm import tqdm

from mmhoi.errors import InputError
from mmhoi.files import checksum_of
from mmhoi.index.changes import missing_files, path_of, root_of, to_look_at
from mmhoi.index.rows import File, Frame, id_of
from mmhoi.index.store import MANIFEST, TABLES, Manifest, Store, create_store
from mmhoi.index.vectors import VectorMaker, check_encoder
from mmhoi.inference.predictor import Predictor, tell_unjudged
from mmhoi.inference.workers import on_all_cores
from mmhoi.io.frames import Playback, frame_count, read_still
from mmhoi.io.outputs import BOOKKEEPING, holding
from mmhoi.io.sources import Source
from mmhoi.notices import notify
from mmhoi.ranks import Ranks
from mmhoi.signals import orderly_stops, uninterrupted

Item = TypeVar("Item")

# Each write leaves files that only the run's end joins, so a long run writes less often.
SAVE_SHARE = 0.02  # Of the time so far.
MIN_SAVE_SECONDS, MAX_SAVE_SECONDS = 3.0, 120.0


class Summary(NamedTuple):
    """How many files a run has met.

    Attributes:
        reused: Those that were moved, copied or touched, and so needed no network.
        without_subjects: Those of the ``embedded`` in which nobody was found.
        total: All that the index now holds.
    """

    embedded: int
    without_subjects: int
    reused: int
    unchanged: int
    dropped: int
    total: int


@dataclass
class _Rows:
    """What is ready to be written."""

    pairs: list[pa.Table] = field(default_factory=list)
    frames: list[pa.Table] = field(default_factory=list)
    files: list[pa.Table] = field(default_factory=list)


class _Embedded(NamedTuple):
    """A file, its frames' rows if it is an image with new content, or why it cannot be read."""

    source: Source
    file: File | None
    rows: _Rows | None = None
    error: InputError | None = None


class Indexer:
    """One run of `mmhoi index`. Of several ranks, the first plans and tidies, and all embed."""

    def __init__(
        self,
        predictor: Predictor,
        manifest: Manifest,
        folder: Path,
        on_error: Callable[[InputError], None] | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        self.predictor = predictor
        self.manifest = manifest
        self.folder = folder
        self.on_error = on_error
        self.ranks = ranks
        self.counts = Counter[str]()
        self.unsaved = _Rows()
        self.started_at = self.saved_at = time.monotonic()

    def __call__(self, sources: Sequence[Source], progress: bool = False) -> Summary:
        """Index what is new or changed among the sources, and drop what is gone."""
        is_first = not (self.ranks and self.ranks.rank)
        self.roots = {path_of(source): root_of(source) for source in sources}
        with orderly_stops(), ExitStack() as stack:
            if is_first:
                stack.enter_context(holding(self.folder))
            wanted = self._gather(self._plan(sources) if is_first else [])[0]
            self.store = Store(self.folder)
            self.known = set(self.store.column("frames", "content").tolist())
            try:
                self._add(wanted, progress and is_first)
            finally:
                self._save()
            counts = sum(self._gather(self.counts), Counter[str]())
            dropped = self._gather(self._finish() if is_first else 0)[0]
        return Summary(
            embedded=counts["embedded"],
            without_subjects=counts["without_subjects"],
            reused=counts["reused"],
            unchanged=len(self.roots) - len(wanted),
            dropped=dropped,
            total=self.store.count("files"),
        )

    def _gather(self, value: Item) -> list[Item]:
        return self.ranks.gather(value) if self.ranks else [value]

    def _plan(self, sources: Sequence[Source]) -> list[Source]:
        if not (self.folder / MANIFEST).exists():
            _refuse_other_files(self.folder)
            create_store(self.folder, self.manifest)
        store = Store(self.folder)
        check_encoder(self.manifest, store.manifest, self.folder)
        if self.manifest != store.manifest:
            raise InputError(f"{self.folder}: was made by a model with other classes or verbs")
        store.remove_unfinished()
        indexed = store.files()
        wanted = to_look_at(sources, indexed)
        paths = set(map(path_of, wanted))
        store.remove_files([file for file in indexed if file.path in paths and file.path.exists()])
        return wanted

    def _add(self, sources: Sequence[Source], progress: bool) -> None:
        if not sources:
            return
        self.vectors = VectorMaker(self.predictor, self.manifest)
        self.predictor.backend.unload_text()
        own = self.ranks.share(sources) if self.ranks else sources
        embedded = on_all_cores(self._embed, own, len(sources), self.predictor.backend)
        hidden = None if progress else True  # None hides it unless this is a terminal.
        total = None if self.ranks else len(sources)
        for source, file, rows, error in tqdm(
            embedded, total=total, unit="file", leave=False, disable=hidden
        ):
            if file is not None and file.content in self.known:
                self.counts["reused"] += 1
                self.unsaved.files.append(file.to_rows())
            elif file is not None and rows is not None:
                self._keep(file, rows, has_subjects=any(map(len, rows.pairs)))
            elif file is not None:
                error = self._add_video(source, file, hidden)
            self._save_if_due()
            if error and not self.on_error:
                raise error
            if error and self.on_error:
                self.on_error(error)

    def _embed(self, source: Source) -> _Embedded:
        """This runs in a worker. A video is left to the caller, since it may take hours."""
        try:
            file = self._describe(source)
            if source.is_video or file.content in self.known:
                return _Embedded(source, file)
            perception = self.vectors.perception
            image = read_still(source, perception.applies_colour_profiles)
        except InputError as error:
            return _Embedded(source, None, error=error)
        frame = Frame(file.content, image.shape[1::-1], perception([image])[0])
        tell_unjudged(source.name, int(frame.instances.features["unjudged"].sum()))
        rows = _Rows(self.vectors([frame]), [frame.to_rows()])
        return _Embedded(source, file, rows)

    def _describe(self, source: Source) -> File:
        path = path_of(source)
        try:
            status = path.stat()
            content = id_of(checksum_of(path).encode())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        same_drive = path.drive == self.folder.absolute().drive
        from_index = Path(os.path.relpath(path, self.folder)) if same_drive else path
        stamp = status.st_size, status.st_mtime_ns
        return File(content, source.name, path, from_index, *stamp, self.roots[path])

    def _add_video(self, source: Source, file: File, hidden: bool | None) -> InputError | None:
        """Index as much as can be read. Its pairs are saved as they come, to bound the memory."""
        from mmhoi.index.key_frames import key_frames  # Its tracker takes a second to import.

        playback = Playback(source, every=1)
        rows = _Rows()
        has_subjects = False
        with closing(iter(playback)) as frames:
            total = frame_count([source], every=1)
            shown = tqdm(frames, source.name, total, unit="frame", leave=False, disable=hidden)
            for frame in key_frames(shown, self.vectors.perception, file.content):
                has_subjects |= bool(len(frame.pairs))
                self.unsaved.pairs += self.vectors([frame])
                rows.frames.append(frame.to_rows())
                self._save_if_due()
        if rows.frames:
            self._keep(file, rows, has_subjects)
        return playback.error

    def _keep(self, file: File, rows: _Rows, has_subjects: bool) -> None:
        with uninterrupted():
            self.unsaved.pairs += rows.pairs
            self.unsaved.frames += rows.frames
            self.unsaved.files.append(file.to_rows())
        self.known.add(file.content)
        self.counts.update(embedded=1, without_subjects=not has_subjects)

    def _save_if_due(self) -> None:
        now = time.monotonic()
        interval = min(
            max(SAVE_SHARE * (now - self.started_at), MIN_SAVE_SECONDS), MAX_SAVE_SECONDS
        )
        if now - self.saved_at >= interval:
            self._save()

    def _save(self) -> None:
        with uninterrupted():
            rows = self.unsaved
            self.unsaved = _Rows()
            self.store.add_pairs(rows.pairs)
            self.store.add("frames", rows.frames)
            self.store.add("files", rows.files)
        self.saved_at = time.monotonic()

    def _finish(self) -> int:
        """Drop the files that are gone, and return how many of them have no copy left."""
        indexed = self.store.files()
        gone, out_of_reach = missing_files(indexed)
        if out_of_reach:
            notify(
                f"Kept {len(out_of_reach):,} files whose whole folder is missing or empty, such as "
                f"{out_of_reach[0].path}. If it has moved, index its new place"
            )
        self.store.remove_files(gone)
        self.store.tidy()
        kept = {file.content for file in set(indexed).difference(gone)}
        return sum(file.content not in kept for file in gone)


def _refuse_other_files(folder: Path) -> None:
    """A new index may find only the tables of one that was killed as it began."""
    own = {*BOOKKEEPING, *(f"{table}.lance" for table in TABLES)}
    if others := sorted({path.name for path in folder.iterdir()} - own):
        raise InputError(f"{folder}: is no index, and holds {others[0]}. Name a new folder")
