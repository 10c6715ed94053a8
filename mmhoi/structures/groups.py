"""Index arithmetic on flat arrays whose rows come in groups, such as the boxes of each image."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

# How many index pairs are compared at a time. It bounds the memory, and fits the CPU's cache.
BLOCK = 1 << 15

Overlap = Callable[[np.ndarray, np.ndarray], np.ndarray]
Item = TypeVar("Item")
Result = TypeVar("Result")


def look_up_cells(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return ``table[rows, columns]``, several times faster. Column -1 is the last."""
    cells = rows * table.shape[1] + columns
    # In a flat table, column -1 would hit the previous row's last cell, so move those up a row.
    return np.column_stack([table[:, :-1], np.roll(table[:, -1], -1)]).ravel()[cells]


def column_rows(*columns: np.ndarray) -> Iterator[tuple]:
    """Yield the rows of equally long arrays, as Python values."""
    return zip(*(column.tolist() for column in columns), strict=True)


def starts_of(counts: np.ndarray | list[int]) -> np.ndarray:
    """Return the (G + 1,) offsets of groups with these (G,) sizes."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def expand_ranges(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every member of these ranges, the index of its range and its value.

    ``first=[5, 2], counts=[2, 1]`` gives ``[0, 0, 1], [5, 6, 2]``.
    """
    range_ids = np.repeat(np.arange(len(counts)), counts)
    return range_ids, np.arange(len(range_ids)) + np.repeat(first - starts_of(counts)[:-1], counts)


def rows_of_groups(starts: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every row of the given groups, its group's position in ``groups`` and the row."""
    return expand_ranges(starts[groups], starts[groups + 1] - starts[groups])


def map_by_key(
    function: Callable[[list[Item]], list[Result]],
    items: Sequence[Item],
    key: Callable[[Item], Hashable],
) -> list[Result]:
    """Call ``function`` on each group of items that share a key, and keep the items' order."""
    groups: dict[Hashable, list[int]] = {}
    for position, item in enumerate(items):
        groups.setdefault(key(item), []).append(position)
    results: dict[int, Result] = {}
    for group in groups.values():
        results.update(zip(group, function([items[position] for position in group]), strict=True))
    return [results[position] for position in range(len(items))]


def first_occurrences(values: np.ndarray) -> np.ndarray:
    """Return the index at which each distinct value, or row, first stands, in rising order."""
    axis = 0 if values.ndim > 1 else None
    return np.sort(np.unique(values, axis=axis, return_index=True)[1])


def rank_in_group(sorted_keys: np.ndarray) -> np.ndarray:
    """Return each row's 0-based position among the rows with its key."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)


def inner_join(left: np.ndarray, right: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of all index pairs ``(i, j)`` with ``left[i] == right[j]``.

    They come sorted by ``i``, then ``j``, and all those of one ``i`` are in one block.
    """
    order = np.argsort(right, kind="stable")
    keys, first, counts = np.unique(right[order], return_index=True, return_counts=True)
    for offset in range(0, len(left), BLOCK):
        rows, groups = _look_up(left[offset : offset + BLOCK], keys)
        block_ids = np.cumsum(counts[groups]) // BLOCK
        block_starts = np.flatnonzero(np.diff(block_ids, prepend=-1, append=-1))
        for begin, end in pairwise(block_starts):
            block_groups = groups[begin:end]
            range_ids, members = expand_ranges(first[block_groups], counts[block_groups])
            yield offset + rows[begin:end][range_ids], order[members]


def _look_up(values: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of ``values`` that are among the sorted ``keys``, and their indices there."""
    low = values.min()
    high = values.max()
    begin, end = np.searchsorted(keys, [low, high + 1])
    # For a narrow range, as of consecutive images, a table is far faster than searching.
    is_key = np.isin(values, keys[begin:end], kind="table" if high - low < 2**22 else "sort")
    rows = np.flatnonzero(is_key)
    return rows, np.searchsorted(keys, values[rows])


def cluster_greedily(keys: np.ndarray, overlap: Overlap, threshold: float) -> np.ndarray:
    """Cluster the overlapping rows of each key, and return the first row of each row's cluster.

    A row joins the first earlier cluster whose first row it overlaps. As in NMS, the other members
    are not compared with, so a chain of nearby boxes in a crowd does not become one cluster.
    """
    first_rows = list(range(len(keys)))
    for later, earlier in inner_join(keys, keys):
        ordered = earlier < later
        later = later[ordered]
        earlier = earlier[ordered]
        near = overlap(later, earlier) >= threshold
        for row, other in zip(later[near].tolist(), earlier[near].tolist(), strict=True):
            if first_rows[row] == row and first_rows[other] == other:
                first_rows[row] = other
    return np.array(first_rows, dtype=np.int64)
