"""The novel split of the ADG paper (3.2 and Appendix A), and a plain random split."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from mmhoi.datasets.fingerprints import join_groups
from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import rank_in_group
from mmhoi.structures.hico import has_hico_classes
from mmhoi.structures.merging import training_vocabulary
from mmhoi.structures.names import join_names, name_key
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

PARTS = ("train", "val", "trainval", "testval", "test")  # Of all protocols.
SEEN, TESTVAL, TEST = 0, 1, 2  # An image goes where its highest class does.
HELD_OUT_TABLE = Path(__file__).with_name("novel_classes.json")

# Table 1's triplets as shares of HICO-DET's. The bounds lie a little inside 10% and 95,000,
# so that they hold on every release of the annotations.
_HICO_TRIPLETS = 151_276
_TARGET_SHARES = np.array([10_408, 10_391]) / _HICO_TRIPLETS
_TOLERANCE = 0.09
_LEAST_TRAIN_SHARE = 96_500 / _HICO_TRIPLETS
_SHIPPED_SLACK = 0.05  # The shipped classes hold unless the data is far from the whole set.
_NOVEL_DRAWS = 3_000
_RANDOM_DRAWS = 100

NO_TWINS = np.empty((0, 2), np.int64)

Faults = Callable[[np.ndarray], tuple[Any, ...]]


def novel_split(
    annotations: Annotations,
    seed: int = 0,
    twins: np.ndarray = NO_TWINS,
    class_parts: np.ndarray | None = None,
) -> dict[str, Annotations]:
    """Return train, trainval, testval and test. The last two hold classes that train lacks.

    Images without pairs are left out. In testval and test, other labels are set aside.
    The two images of each of (K, 2) ``twins`` stay in one part. ``class_parts`` gives each
    combination's part, in place of a draw.
    """
    random = _generator(seed)
    with_pairs = np.unique(annotations.interaction_images[~annotations.ignored])
    if not len(with_pairs):
        raise InputError("the annotations hold no interactions to split")
    groups = join_groups(_groups(annotations.file_names, None), twins)[with_pairs]
    groups = np.unique(groups, return_inverse=True)[1]
    places = np.argsort(random.permutation(groups.max() + 1))[groups]
    search = _ClassSearch(annotations.select(with_pairs), places)
    shipped = _shipped_draw(annotations.vocabulary) if seed == 0 else None
    if class_parts is None:
        class_parts = search.best_draw(random, shipped)
    image_parts = search.image_parts(class_parts)
    trainval = search.choose_trainval(image_parts == SEEN)
    masks = {
        "train": (image_parts == SEEN) & ~trainval,
        "trainval": trainval,
        "testval": image_parts == TESTVAL,
        "test": image_parts == TEST,
    }
    parts = {name: annotations.select(with_pairs[mask[places]]) for name, mask in masks.items()}
    for name, kind in (("testval", TESTVAL), ("test", TEST)):
        others = class_parts[parts[name].classes] != kind
        parts[name] = replace(parts[name], ignored=parts[name].ignored | others)
    return _with_training_counts(parts)


def random_split(
    annotations: Annotations,
    seed: int = 0,
    group_by: str | None = None,
    twins: np.ndarray = NO_TWINS,
) -> dict[str, Annotations]:
    """Return train, val and test, about 8:1:1 by images.

    With ``group_by="folder"`` a folder's images stay together, as do the two of each of (K, 2)
    ``twins``. Among a few draws, the first that keeps every class in train and gives each part
    some interactions is taken.
    """
    random = _generator(seed)
    if not len(annotations):
        raise InputError("the annotations hold no images to split")
    groups = join_groups(_groups(annotations.file_names, group_by), twins)
    sizes = np.bincount(groups)
    classes, owners = (
        column[~annotations.ignored]
        for column in (annotations.classes, groups[annotations.interaction_images])
    )
    class_count = len(np.unique(classes))

    def faults(group_parts: np.ndarray) -> tuple[Any, ...]:
        parts = group_parts[owners]
        filled = np.count_nonzero(np.bincount(parts))
        return 3 - filled, class_count - np.count_nonzero(np.bincount(classes[parts == 0]))

    draws = (_deal_groups(sizes, random) for _ in range(_RANDOM_DRAWS))
    image_parts = _first_faultless(draws, faults)[groups]
    names = ("train", "val", "test")
    parts = {name: annotations.select(image_parts == n) for n, name in enumerate(names)}
    return _with_training_counts(parts)


def _generator(seed: int) -> np.random.RandomState:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed {seed} is not between 0 and {2**32 - 1}")
    return np.random.RandomState(seed)  # NumPy freezes this stream, and no newer one.


def _first_faultless(draws: Iterator[np.ndarray], faults: Faults) -> np.ndarray:
    """Return the first draw whose faults are all 0, or else the one with the least."""
    best = next(draws)
    least = faults(best)
    while any(least) and (draw := next(draws, None)) is not None:
        if (found := faults(draw)) < least:
            best, least = draw, found
    return best


def _with_training_counts(parts: dict[str, Annotations]) -> dict[str, Annotations]:
    vocabulary = training_vocabulary(parts["train"])
    return {name: replace(part, vocabulary=vocabulary) for name, part in parts.items()}


def _groups(file_names: np.ndarray, group_by: str | None) -> np.ndarray:
    """Return each image's group, numbered in the order of the names."""
    if group_by is None:
        return np.unique(file_names, return_inverse=True)[1]
    if group_by != "folder":
        raise InputError(f"cannot group by {group_by!r}; the only choice is 'folder'")
    # The Windows flavour knows both separators.
    folders = [PureWindowsPath(name).parent.as_posix() for name in file_names.tolist()]
    distinct, groups = np.unique(folders, return_inverse=True)
    if len(distinct) < 3:
        raise InputError(f"three parts need three folders; the file names show {len(distinct)}")
    return groups


def _deal_groups(sizes: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Return 0, 1 or 2 for each group: test and val each take the nearest to a tenth."""
    order, parts = random.permutation(len(sizes)), np.zeros(len(sizes), np.int64)
    for part in (2, 1):
        spare = order[: max(len(order) - part, 0)]  # Leave a group for each later part.
        if len(spare):
            taken = np.abs(np.cumsum(sizes[spare]) - sizes.sum() / 10).argmin() + 1
            parts[order[:taken]], order = part, order[taken:]
    return parts


def _shipped_draw(vocabulary: Vocabulary) -> np.ndarray | None:
    """Return HICO-DET's default held-out classes, the same on every release of it."""
    if not has_hico_classes(vocabulary):
        return None
    table = json.loads(HELD_OUT_TABLE.read_bytes())
    parts = np.full(len(vocabulary.combinations), SEEN, np.int8)
    for name, part in (("testval", TESTVAL), ("test", TEST)):
        for verb, objects in table[name].items():
            verbs = join_names([verb], vocabulary.verbs)
            parts[vocabulary.class_ids(verbs, join_names(objects, vocabulary.objects))] = part
    return parts


class _ClassSearch:
    """Draws held-out classes and judges them, on images that all have pairs.

    Args:
        places: (I,) each image's place in a shuffled order. Twins share one, and count as one.
    """

    def __init__(self, annotations: Annotations, places: np.ndarray) -> None:
        vocabulary, kept = annotations.vocabulary, ~annotations.ignored
        self.class_count = len(vocabulary.combinations)
        keys = places[annotations.interaction_images] * self.class_count + annotations.classes
        # One row per image and class.
        rows, self.triplets = np.unique(keys[kept], return_counts=True)
        self.images, self.classes = np.divmod(rows, self.class_count)
        self.starts = np.searchsorted(self.images, np.arange(places.max() + 2))
        self.image_triplets = np.add.reduceat(self.triplets, self.starts[:-1])
        # In name order, so that the order of a file's classes does not change the draws.
        names = [tuple(map(name_key, pair)) for pair in vocabulary.combination_names()]
        self.present = np.array(sorted(np.unique(self.classes), key=names.__getitem__))
        verbs, self.objects = np.array(vocabulary.combinations)[self.present].T
        self.verbs = np.cumsum(np.diff(verbs, prepend=verbs[0]) != 0)

    def best_draw(self, random: np.random.RandomState, shipped: np.ndarray | None) -> np.ndarray:
        """Return each class's part: the first draw that fits Table 1, or else the nearest."""
        if shipped is not None and self.faults(shipped) < (0, 0, 0, _SHIPPED_SLACK):
            return shipped
        # Small data, whose verbs have under ten objects, needs its tenths rounded up at times.
        roundings = (False, True) if np.bincount(self.verbs).max() >= 10 else (True,)
        draws = (self.draw(random, up) for up in roundings for _ in range(_NOVEL_DRAWS))
        nothing_held_out = np.full(self.class_count, SEEN, np.int8)
        return _first_faultless(chain([nothing_held_out], draws), self.faults)

    def draw(self, random: np.random.RandomState, may_round_up: bool) -> np.ndarray:
        """Hold out a tenth of each verb's objects, then a ninth of the rest, never the last."""
        sizes = np.bincount(self.verbs)
        extra = random.random_sample((2, len(sizes))) if may_round_up else (0, 0)
        test = np.minimum(sizes / 10 + extra[0], sizes - 1).astype(int)
        rest = sizes - test
        testval = np.minimum(rest / 9 + extra[1], rest - 1).astype(int)
        order = np.lexsort((random.random_sample(len(self.verbs)), self.verbs))
        rank = rank_in_group(self.verbs)
        parts = np.full(self.class_count, SEEN, np.int8)
        parts[self.present[order[rank < (test + testval)[self.verbs]]]] = TESTVAL
        parts[self.present[order[rank < test[self.verbs]]]] = TEST
        return parts

    def image_parts(self, class_parts: np.ndarray) -> np.ndarray:
        """Return SEEN, TESTVAL or TEST for each image."""
        parts, of_rows = np.full(len(self.starts) - 1, SEEN, np.int8), class_parts[self.classes]
        for part in (TESTVAL, TEST):
            parts[self.images[of_rows == part]] = part
        return parts

    def faults(self, class_parts: np.ndarray) -> tuple[Any, ...]:
        """Return, worst first: no train; empty parts; names that train lacks; sizes missed."""
        image_parts = self.image_parts(class_parts)
        of_rows, seen = image_parts[self.images], np.flatnonzero(image_parts == SEEN)
        counted = self.triplets * (class_parts[self.classes] == of_rows)
        held_out = np.array([counted[of_rows == part].sum() for part in (TESTVAL, TEST)])
        seen_images = np.bincount(self.classes[of_rows == SEEN], minlength=self.class_count)
        needed = np.unique(self.images[(of_rows == SEEN) & (seen_images == 1)[self.classes]])
        empty = np.count_nonzero(held_out == 0) + (len(needed) == len(seen))
        trained = seen_images[self.present] > 0
        lost = len(set(self.verbs.tolist()) - set(self.verbs[trained].tolist()))
        lost += len(set(self.objects.tolist()) - {NO_OBJECT, *self.objects[trained].tolist()})
        total = self.triplets.sum()
        train = self.image_triplets[seen[round(len(seen) / 8) :]].sum() / total
        miss = np.maximum(np.abs(held_out / total / _TARGET_SHARES - 1) - _TOLERANCE, 0).sum()
        return not len(seen), empty, lost, miss + max(1 - train / _LEAST_TRAIN_SHARE, 0)

    def choose_trainval(self, seen: np.ndarray) -> np.ndarray:
        """Return a mask of an eighth of the ``seen`` images, whose classes all stay in train."""
        left = np.bincount(self.classes[seen[self.images]], minlength=self.class_count)
        chosen, wanted = np.zeros_like(seen), max(round(seen.sum() / 8), 1)
        for image in np.flatnonzero(seen):
            classes = self.classes[self.starts[image] : self.starts[image + 1]]
            if left[classes].min() > 1:
                left[classes] -= 1
                chosen[image], wanted = True, wanted - 1
                if not wanted:
                    break
        return chosen
