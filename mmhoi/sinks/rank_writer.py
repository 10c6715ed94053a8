"""Writing the files of one run from several ranks."""

import heapq
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mmhoi.errors import InputError
from mmhoi.files import scratch_path
from mmhoi.io.outputs import holding
from mmhoi.io.sources import Source
from mmhoi.ranks import Ranks
from mmhoi.sinks.writer import ResultWriter


class RankWriter(ResultWriter):
    """Each rank draws its own sources, and keeps their lines in a scratch file.

    At the end the first rank joins those in the order of the sources. It also holds the folder.
    """

    def __init__(self, ranks: Ranks, folder: Path, sources: Sequence[Source], **rest: Any) -> None:
        if any(source.is_endless for source in sources):
            raise InputError("cameras and streams cannot be shared among ranks; use one process")
        super().__init__(folder, sources, **rest)
        own_run = [source.name for source in sources], self.journal.settings[0]
        if any(other != own_run for other in ranks.gather(own_run)):
            raise InputError(f"{folder}: the ranks differ in their inputs, options or precision")
        self.ranks = ranks
        self.journal.rank = ranks.rank
        self.positions = {source: position for position, source in enumerate(sources)}
        self.position = 0  # Of the source that is being written.

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.ranks.rank == 0:
                stack.enter_context(holding(self.folder))
                self.journal.read_earlier()
            self.ranks.wait()
            if self.ranks.rank:
                self.journal.read_earlier()
            self.scratch = stack.enter_context(scratch_path(self.folder))
            self.own_lines = stack.enter_context(self.scratch.open("w", encoding="ascii"))
            self.ranks.wait()  # The first rank may not add to the journal while others read it.
            yield

    def _start(self, source: Source) -> None:
        self.position = self.positions[source]

    def _write(self, file_name: str, text: str) -> None:
        self.own_lines.write(json.dumps([self.position, file_name, text]) + "\n")

    def flush(self) -> None:
        self.own_lines.close()
        if self.ranks.rank:
            self.journal.close(is_whole=True)
        names, unused = zip(
            *self.ranks.gather((self.scratch.name, self.journal.unused)), strict=True
        )
        if self.ranks.rank == 0:
            self.journal.unused = set.intersection(*unused)
            self._join([self.folder / name for name in names])
        self.ranks.wait()  # The scratch files must last until then.

    def _join(self, paths: Sequence[Path]) -> None:
        if not all(path.exists() for path in paths):
            raise InputError(f"{self.folder}: is not on a disk that all the ranks share")
        with ExitStack() as stack:
            parts = [map(json.loads, stack.enter_context(path.open("rb"))) for path in paths]
            for _, file_name, text in heapq.merge(*parts, key=lambda line: line[0]):
                self.lines = self.lines or self._open()
                super()._write(file_name, text)
