"""Index arithmetic on flat arrays whose rows come in groups, such as the boxes of each image."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

# Index pairs compared at a time: it bounds the memory, and a block stays in the CPU's cache.
BLOCK = 1 << 15

Overlap = Callable[[np.ndarray, np.ndarray], np.ndarray]
Item = TypeVar("Item")
Result = TypeVar("Result")


def look_up_cells(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return ``table[rows, columns]``, several times faster. Column -1 is the last."""
    cells = rows * table.shape[1] + columns
    # With the last column moved one row up, the cell before a row's first is that row's last.
    return np.column_stack([table[:, :-1], np.roll(table[:, -1], -1)]).ravel()[cells]


def starts_of(counts: np.ndarray | list[int]) -> np.ndarray:
    """Return the (G + 1,) bounds of groups with these (G,) sizes."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def expand_ranges(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the range number and the value of every member of these ranges.

    ``first=[5, 2], counts=[2, 1]`` gives ``[0, 0, 1], [5, 6, 2]``.
    """
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + np.repeat(first - starts_of(counts)[:-1], counts)


def rows_of_groups(starts: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position in ``groups``, and the row, of every member of those groups."""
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
        blocks = np.cumsum(counts[groups]) // BLOCK
        cuts = np.flatnonzero(np.diff(blocks, prepend=-1, append=-1))
        for begin, end in pairwise(cuts):
            owners, members = expand_ranges(first[groups[begin:end]], counts[groups[begin:end]])
            yield offset + rows[begin:end][owners], order[members]


def _look_up(values: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which ``values`` are among the sorted ``keys``, and their places there."""
    low, high = values.min(), values.max()
    nearby = keys[slice(*np.searchsorted(keys, [low, high + 1]))]
    # For a narrow range, as in a run of images, isin uses a table: far faster than searching.
    rows = np.flatnonzero(np.isin(values, nearby, kind="table" if high - low < 2**22 else "sort"))
    return rows, np.searchsorted(keys, values[rows])


def find_leaders(keys: np.ndarray, overlap: Overlap, threshold: float) -> np.ndarray:
    """Return, for each row, the first earlier leader of its key that it overlaps, or itself.

    Only leaders attract rows, so a chain of near boxes in a crowd does not melt into one.
    """
    leaders = list(range(len(keys)))
    for later, earlier in inner_join(keys, keys):
        later, earlier = later[earlier < later], earlier[earlier < later]
        near = overlap(later, earlier) >= threshold
        for row, other in zip(later[near].tolist(), earlier[near].tolist(), strict=True):
            if leaders[row] == row and leaders[other] == other:
                leaders[row] = other
    return np.array(leaders, dtype=np.int64)
