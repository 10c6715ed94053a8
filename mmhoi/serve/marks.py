"""The marks that users gave to hits, kept in the index's folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mmhoi.errors import InputError

FILE = "marks.db"
_TABLES = """
CREATE TABLE IF NOT EXISTS marks (phrase TEXT, key TEXT, is_right INTEGER, UNIQUE (phrase, key));
CREATE TABLE IF NOT EXISTS taught (phrase TEXT UNIQUE);
"""


class Marks:
    """Each change is on disk when its call returns. Threads and processes may share the file."""

    def __init__(self, index: Path) -> None:
        self.path = index / FILE

    def of(self, phrase: str) -> dict[str, bool]:
        """Return whether each marked hit of a phrase is right, under its key; the newest first."""
        query = "SELECT key, is_right FROM marks WHERE phrase = ? ORDER BY rowid DESC"
        return {key: bool(is_right) for key, is_right in self._read(query, phrase)}

    def counts(self) -> dict[str, int]:
        """Return the number of marks of each phrase."""
        return dict(self._read("SELECT phrase, count(*) FROM marks GROUP BY phrase"))

    def taught(self) -> list[str]:
        """Return the phrases that were taught from their marks."""
        return [phrase for (phrase,) in self._read("SELECT phrase FROM taught ORDER BY rowid")]

    def set(self, phrase: str, key: str, is_right: bool | None) -> None:
        """Mark a hit, or with None take its mark away."""
        with self._database() as database:
            if is_right is None:
                database.execute("DELETE FROM marks WHERE phrase = ? AND key = ?", [phrase, key])
            else:
                database.execute("REPLACE INTO marks VALUES (?, ?, ?)", [phrase, key, is_right])

    def set_taught(self, phrase: str, is_taught: bool) -> None:
        """Note whether a phrase is to be taught again at the next start."""
        with self._database() as database:
            database.execute("DELETE FROM taught WHERE phrase = ?", [phrase])
            if is_taught:
                database.execute("INSERT INTO taught VALUES (?)", [phrase])

    def _read(self, query: str, *values: str) -> list[tuple]:
        if not self.path.exists():  # A read-only index can still be searched.
            return []
        with self._database() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path.absolute())) as database, database:
                database.executescript(_TABLES)
                yield database
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: cannot hold the marks ({error})") from None
