"""An index's folder: a manifest, and tables of LanceDB.

A file's *content* is the start of its checksum. Embeddings belong to the content, so a file that
is moved or copied needs no new ones. They are written to the pairs' tables, then ``frames``, then
``files``, so whatever a table names is whole in those before it, however a run ends.
"""

import errno
import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import lancedb
import msgspec
import numpy as np
import pyarrow as pa
from lancedb.index import Bitmap, BTree, IvfRq
from msgspec import Meta, Struct

from mmhoi.errors import InputError, cause_of
from mmhoi.files import atomic_path
from mmhoi.index.rows import FILES, FRAMES, File, Frame, pairs_schema, read_frames, vectors_of
from mmhoi.structures.groups import first_occurrences
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT

FORMAT = 1
MANIFEST = "index.json"

# The first has the subjects alone, and the classes share the rest. A search then reads only one.
PAIR_TABLES = tuple(f"pairs_{number}" for number in range(8))
TABLES = (*PAIR_TABLES, "frames", "files")

MAX_UNINDEXED = 20_000  # Pairs. So many are scanned in a twentieth of a second.
MAX_FRAGMENTS = 50  # Each write makes one.
PARTITIONS = 16  # A phrase lies far from every image, so a search reads all of them.
VALUES_AT_ONCE = 10_000  # In one filter.
CACHE_BYTES = 400 * 2**20  # The 1-bit vectors of a million subjects.
_SYSTEM_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EMFILE)


class Manifest(Struct, frozen=True):
    """What the tables' numbers mean.

    Attributes:
        encoder: The hub model that embedded the crops.
        views: The embeddings of each pair, each ``channels`` wide.
        objects: What labels index, and ``verbs`` what a vector's scores are of.
    """

    encoder: str
    views: Annotated[int, Meta(ge=1, le=16)]
    channels: Annotated[int, Meta(ge=1, le=2**16)]
    objects: tuple[str, ...]
    verbs: tuple[str, ...]
    mmhoi_index: int = FORMAT

    @property
    def embedding_width(self) -> int:
        """A vector starts with so many numbers of the encoder's."""
        return self.views * self.channels

    @property
    def vector_width(self) -> int:
        """An offset and the verbs' scores follow those. LanceDB needs a multiple of 8."""
        return -(-(self.embedding_width + 1 + len(self.verbs)) // 8) * 8


def read_manifest(folder: Path) -> Manifest:
    """Return an index's manifest, if this release can read the index."""
    file = folder / MANIFEST
    if not file.is_file():
        problem = f"is no index, as it has no {MANIFEST}" if folder.exists() else "no such index"
        raise InputError(f"{folder}: {problem}. `mmhoi index` makes one")
    try:
        stored = msgspec.json.decode(file.read_bytes(), type=dict)
        if (version := stored.get("mmhoi_index")) != FORMAT and isinstance(version, int):
            raise InputError(
                f"{folder}: has format {version}, and this mmhoi reads {FORMAT}; upgrade mmhoi"
            )
        return msgspec.convert(stored, Manifest)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _damaged(folder, f"{MANIFEST}: {error}") from None


def create_store(folder: Path, manifest: Manifest) -> None:
    """Write an empty index. The manifest comes last, so an index that has one has its tables."""
    database = lancedb.connect(folder.absolute())
    schemas = dict.fromkeys(PAIR_TABLES, pairs_schema(manifest.vector_width))
    for name, schema in {**schemas, "frames": FRAMES, "files": FILES}.items():
        database.create_table(name, schema=schema, exist_ok=True)
    with atomic_path(folder / MANIFEST) as temporary:
        temporary.write_text(json.dumps(msgspec.to_builtins(manifest)) + "\n", encoding="utf-8")


class Store:
    """Reads and writes an index's rows. It sees what other processes write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        with self._errors():
            database = lancedb.connect(
                folder.absolute(),
                read_consistency_interval=timedelta(0),
                session=lancedb.Session(CACHE_BYTES, CACHE_BYTES // 16),
            )
            # Its annotations are not what it returns.
            self.tables: dict[str, Any] = {name: database.open_table(name) for name in TABLES}

    def count(self, table: str) -> int:
        """Return how many rows a table has."""
        with self._errors():
            return self.tables[table].count_rows()

    def column(self, table: str, name: str) -> np.ndarray:
        """Return a column of numbers."""
        with self._errors():
            return self.tables[table].search().select([name]).to_arrow()[name].to_numpy()

    def frame_ids(self) -> np.ndarray:
        """Return each frame's id, in the order in which they lie on the disk."""
        ids = self.column("frames", "id")
        return ids[first_occurrences(ids)]

    def rows(self, table: str, **wanted: Iterable[int]) -> pa.Table:
        """Return the rows that have one of the wanted values in each named column."""
        with self._errors():
            query = self.tables[table].search()
            return (query.where(_among(**wanted)) if wanted else query).to_arrow()

    def files(self, **wanted: Iterable[int]) -> list[File]:
        """Return `rows` of ``files``."""
        return [File.from_row(row) for row in self.rows("files", **wanted).to_pylist()]

    def frames(
        self, ids: Collection[int], objects: Sequence[str], labels: Sequence[int] | None = None
    ) -> list[Frame]:
        """Return some frames, with labels that index ``objects``.

        Args:
            labels: Read only the embeddings of pairs with these of the index's classes.
        """
        manifest = self.manifest
        wanted = np.array([*range(NO_OBJECT, len(manifest.objects))] if labels is None else labels)
        pairs = pa.concat_tables(
            [
                pairs_schema(manifest.vector_width).empty_table(),
                *(
                    self.rows(PAIR_TABLES[table], frame=ids, label=wanted)
                    for table in np.unique(_table_of(wanted))
                ),
            ]
        )
        with self._errors():
            return read_frames(
                self.rows("frames", id=ids),
                pairs,
                (manifest.views, manifest.channels),
                join_names(manifest.objects, objects),
            )

    def nearest(self, vector: np.ndarray, label: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames of the pairs of one class whose products with a vector seem largest.

        A large table tells that from one bit a number. Also return those pairs' own vectors.
        """
        with self._errors():
            query = self.tables[PAIR_TABLES[_table_of(np.array(label))]].search(vector)
            query = (
                query.distance_type("dot")
                .where(_among(label=[label]))
                .select(["frame", "vector", "_distance"])
            )
            found = query.nprobes(PARTITIONS).limit(count).to_arrow()
        return found["frame"].to_numpy(), vectors_of(found)

    def add(self, table: str, rows: Sequence[pa.Table]) -> None:
        """Append rows in one step. Several processes may do so at once."""
        if any(map(len, rows)):
            with self._errors():
                self.tables[table].add(pa.concat_tables(rows))

    def add_pairs(self, rows: Sequence[pa.Table]) -> None:
        """Append each row to its class's table."""
        if rows:
            pairs = pa.concat_tables(rows)
            tables = _table_of(pairs["label"].to_numpy())
            for number, name in enumerate(PAIR_TABLES):
                self.add(name, [pairs.filter(tables == number)])

    def remove_files(self, files: Sequence[File]) -> None:
        """Forget some files. Their embeddings stay until `tidy`."""
        self._remove("files", "id", [file.id for file in files])

    def remove_unfinished(self) -> None:
        """Delete the pairs that a killed run wrote before their frames."""
        self._remove_unnamed(PAIR_TABLES, by="frames")

    def tidy(self) -> None:
        """Delete what no file needs, and keep searches fast."""
        has_removed = self._remove_unnamed(["frames"], by="files")
        self.remove_unfinished()
        with self._errors():
            for name, table in self.tables.items():
                statistics = table.stats()
                indexes = [table.index_stats(one.name) for one in table.list_indices()]
                unindexed = indexes[0].num_unindexed_rows if indexes else statistics["num_rows"]
                is_scattered = statistics["fragment_stats"]["num_small_fragments"] > MAX_FRAGMENTS
                if has_removed or is_scattered or (indexes and unindexed > MAX_UNINDEXED):
                    table.optimize(cleanup_older_than=timedelta(0))
                if unindexed > MAX_UNINDEXED:
                    for column, config in _column_indexes(name).items():
                        if all(one.columns != [column] for one in table.list_indices()):
                            table.create_index(column, config=config)

    def _remove_unnamed(self, tables: Sequence[str], by: str) -> bool:
        """Delete the rows whose content is not in the table ``by``. Tell whether there were any."""
        named = self.column(by, "content")
        unnamed = {name: np.setdiff1d(self.column(name, "content"), named) for name in tables}
        for name, contents in unnamed.items():
            self._remove(name, "content", contents.tolist())
        return any(map(len, unnamed.values()))

    def _remove(self, table: str, column: str, values: Sequence[int]) -> None:
        for start in range(0, len(values), VALUES_AT_ONCE):
            with self._errors():
                self.tables[table].delete(
                    _among(**{column: values[start : start + VALUES_AT_ONCE]})
                )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """LanceDB has no errors of its own."""
        try:
            yield
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError, IndexError, pa.ArrowException) as error:
            for code in _SYSTEM_ERRORS:
                if f"(os error {code})" in str(error):
                    raise InputError(f"{self.folder}: {os.strerror(code)}") from None
            raise _damaged(self.folder, cause_of(error)) from None


def _table_of(labels: np.ndarray) -> np.ndarray:
    return np.where(labels == NO_OBJECT, 0, 1 + labels % (len(PAIR_TABLES) - 1)).astype(int)


def _column_indexes(table: str) -> dict[str, object]:
    if table not in PAIR_TABLES:
        return {"content" if table == "files" else "id": BTree()}
    vectors = IvfRq("dot", PARTITIONS, num_bits=1, max_iterations=10)
    return {"vector": vectors, "frame": BTree(), "label": Bitmap()}


def _among(**wanted: Iterable[int]) -> str:
    """Return a filter in SQL. Only numbers ever get into one."""
    lists = {name: ", ".join(str(int(one)) for one in values) for name, values in wanted.items()}
    return " AND ".join(f"{name} IN ({text})" if text else "false" for name, text in lists.items())


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(
        f"{folder}: the index is damaged ({cause}). Restore it, or index into a new folder"
    )
