"""The vectors of sentences that a text tower has read, kept in memory and on disk."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np

from mmhoi.files import cache_dir

MAX_IN_MEMORY = 2000
MAX_ON_DISK = 20_000  # 80 MB, with SigLIP 2 (base).
LOCK_SECONDS = 1


class SentenceCache:
    """Runs the tower only on new sentences. The disk gets their hashes, not their words.

    Args:
        embed: From sentences to (S, D) float32 vectors. One thread calls it at a time.
        model_id: What the vectors depend on, if it never changes. Without it they are not stored.
    """

    def __init__(self, embed: Callable[[list[str]], np.ndarray], model_id: str | None) -> None:
        self.embed = embed
        self.model_id = model_id
        self.known: dict[str, np.ndarray] = {}
        self.lock = threading.Lock()

    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        """Return the (S, D) vectors."""
        with self.lock:
            self.known |= self._read(self._unknown(sentences))
            if new := self._unknown(sentences):
                embedded = dict(zip(new, self.embed(new), strict=True))
                self.known |= embedded
                self._write(embedded)
            vectors = np.stack([self.known[sentence] for sentence in sentences])
            for oldest in list(self.known)[:-MAX_IN_MEMORY]:
                del self.known[oldest]
        return vectors

    def _unknown(self, sentences: Sequence[str]) -> list[str]:
        return [sentence for sentence in dict.fromkeys(sentences) if sentence not in self.known]

    def _read(self, sentences: list[str]) -> dict[str, np.ndarray]:
        found = {}
        if sentences and self.model_id:
            with suppress(OSError, sqlite3.Error), _database() as database:
                for sentence in sentences:
                    query = "SELECT vector FROM vectors WHERE key = ?"
                    if row := database.execute(query, [self._key(sentence)]).fetchone():
                        found[sentence] = np.frombuffer(row[0], np.float32)
        return found

    def _write(self, vectors: dict[str, np.ndarray]) -> None:
        if not self.model_id:
            return
        rows = [(self._key(sentence), vector.tobytes()) for sentence, vector in vectors.items()]
        # A cache that cannot be written is done without.
        with suppress(OSError, sqlite3.Error), _database() as database:
            database.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
            database.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?",
                [MAX_ON_DISK],
            )

    def _key(self, sentence: str) -> bytes:
        return hashlib.sha256(f"{self.model_id} {sentence}".encode()).digest()


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """Yield a connection, whose changes are committed after the block."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_dir() / "sentences.db", LOCK_SECONDS)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
        yield database
