"""Splitting annotations into parts.

`novel_split` is that of the ADG paper (3.2 and Appendix A), and `fold_split` is its
cross-validation form. `random_split` and `holdout_split` divide the images at random.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path, PureWindowsPath

import numpy as np

from mmhoi.datasets.fingerprints import merge_groups
from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.groups import rank_in_group
from mmhoi.structures.hico import has_hico_classes
from mmhoi.structures.merging import training_vocabulary
from mmhoi.structures.names import join_names, name_key
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

PARTS = ("train", "val", "trainval", "testval", "test")  # Of all protocols.
SEEN, TESTVAL, TEST = range(3)  # An image goes to the highest part among its classes.
HELD_OUT_TABLE = Path(__file__).with_name("novel_classes.json")

# Table 1's triplets as shares of HICO-DET's. The bounds lie a little inside 10% and 95,000,
# so that they hold on every release of the annotations.
_HICO_TRIPLETS = 151_276
_TARGET_SHARES = np.array([10_408, 10_391]) / _HICO_TRIPLETS
_TOLERANCE = 0.09
_MIN_TRAIN_SHARE = 96_500 / _HICO_TRIPLETS
_SHIPPED_SLACK = 0.05  # The shipped classes are used unless they miss the sizes by this much.
_NOVEL_DRAWS = 3_000
_RANDOM_DRAWS = 100

NO_DUPLICATES = np.empty((0, 2), np.int64)

FOLDS = 10
NO_FOLD = -1
HOLDOUT_SHARE = 0.1

# How badly a candidate split breaks each requirement, the most important first. 0 is met.
Violations = tuple[float, ...]


def novel_split(
    annotations: Annotations,
    seed: int = 0,
    duplicates: np.ndarray = NO_DUPLICATES,
    class_parts: np.ndarray | None = None,
) -> dict[str, Annotations]:
    """Return train, trainval, testval and test. The last two hold classes that train lacks.

    Images without pairs are left out. In testval and test, the labels of other classes are ignored.

    Args:
        duplicates: (K, 2) images that must stay in one part.
        class_parts: (C,) the part of each combination, to use instead of a random draw.
    """
    random = _generator(seed)
    with_pairs = np.unique(annotations.interaction_images[~annotations.ignored])
    if not len(with_pairs):
        raise InputError("the annotations hold no interactions to split")
    groups = merge_groups(_groups(annotations.file_names, None), duplicates)[with_pairs]
    groups = np.unique(groups, return_inverse=True)[1]
    positions = np.argsort(random.permutation(groups.max() + 1))[groups]
    search = _ClassSearch(annotations.select(with_pairs), positions)
    shipped = _shipped_class_parts(annotations.vocabulary) if seed == 0 else None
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
    parts = {name: annotations.select(with_pairs[mask[positions]]) for name, mask in masks.items()}
    for name, part in (("testval", TESTVAL), ("test", TEST)):
        others = class_parts[parts[name].classes] != part
        parts[name] = replace(parts[name], ignored=parts[name].ignored | others)
    return _with_training_counts(parts)


def fold_split(
    annotations: Annotations, seed: int = 0, duplicates: np.ndarray = NO_DUPLICATES
) -> dict[str, Annotations]:
    """Return `novel_split`'s parts, with one fold of the combinations as test.

    It is for data so small that one draw says little. Seeds 0 to 9 hold out each fold once, and
    the next ten draw new folds. The following fold is testval, except for the verbs that training
    would then lose.
    """
    fold_seed, fold = divmod(seed, FOLDS)
    folds = combination_folds(annotations, fold_seed)
    verbs = np.array(annotations.vocabulary.combinations)[:, 0]
    test = folds == fold
    testval = folds == (fold + 1) % FOLDS
    testval &= np.isin(verbs, verbs[(folds != NO_FOLD) & ~test & ~testval])
    class_parts = np.select([test, testval], [TEST, TESTVAL], SEEN)
    return novel_split(annotations, seed, duplicates, class_parts)


def random_split(
    annotations: Annotations,
    seed: int = 0,
    group_by: str | None = None,
    duplicates: np.ndarray = NO_DUPLICATES,
) -> dict[str, Annotations]:
    """Return train, val and test, about 8:1:1 by images.

    Of several random draws, it takes the first that keeps every class in train and gives each part
    some interactions.

    Args:
        group_by: With "folder", the images of a folder stay in one part.
        duplicates: (K, 2) images that must stay in one part.
    """
    random = _generator(seed)
    if not len(annotations):
        raise InputError("the annotations hold no images to split")
    groups = merge_groups(_groups(annotations.file_names, group_by), duplicates)
    sizes = np.bincount(groups)
    classes = annotations.classes[~annotations.ignored]
    interaction_groups = groups[annotations.interaction_images][~annotations.ignored]
    num_classes = len(np.unique(classes))

    def violations(group_parts: np.ndarray) -> Violations:
        parts = group_parts[interaction_groups]
        empty_parts = 3 - np.count_nonzero(np.bincount(parts))
        untrained_classes = num_classes - np.count_nonzero(np.bincount(classes[parts == 0]))
        return float(empty_parts), float(untrained_classes)

    draws = (_draw_group_parts(sizes, random) for _ in range(_RANDOM_DRAWS))
    image_parts = _best_candidate(draws, violations)[groups]
    names = ("train", "val", "test")
    parts = {name: annotations.select(image_parts == n) for n, name in enumerate(names)}
    return _with_training_counts(parts)


def holdout_split(
    annotations: Annotations, seed: int, duplicates: np.ndarray
) -> dict[str, Annotations]:
    """Return train, and a tenth of the images as val."""
    by_name = np.argsort(annotations.file_names, kind="stable")
    shuffled = np.random.RandomState(seed).permutation(by_name)
    count = min(max(round(HOLDOUT_SHARE * len(annotations)), 1), len(annotations) - 1)
    groups = merge_groups(np.arange(len(annotations)), duplicates)
    is_val = np.isin(groups, groups[shuffled[:count]])
    if annotations.vocabulary.train_counts is None:
        annotations = replace(annotations, vocabulary=training_vocabulary(annotations))
    return {"train": annotations.select(~is_val), "val": annotations.select(is_val)}


def _generator(seed: int) -> np.random.RandomState:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed {seed} is not between 0 and {2**32 - 1}")
    return np.random.RandomState(seed)  # Unlike a Generator's, its stream is fixed across versions.


def _best_candidate(
    draws: Iterator[np.ndarray], violations: Callable[[np.ndarray], Violations]
) -> np.ndarray:
    """Return the first draw with no violations, or else the one with the fewest."""
    best = next(draws)
    fewest = violations(best)
    while any(fewest) and (draw := next(draws, None)) is not None:
        if (current := violations(draw)) < fewest:
            best = draw
            fewest = current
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


def _draw_group_parts(sizes: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Return 0 (train), 1 (val) or 2 (test) for each group. Val and test get about a tenth."""
    order = random.permutation(len(sizes))
    parts = np.zeros(len(sizes), np.int64)
    for part in (2, 1):
        spare = order[: max(len(order) - part, 0)]  # Leave a group for each later part.
        if len(spare):
            taken = np.abs(np.cumsum(sizes[spare]) - sizes.sum() / 10).argmin() + 1
            parts[order[:taken]] = part
            order = order[taken:]
    return parts


def _shipped_class_parts(vocabulary: Vocabulary) -> np.ndarray | None:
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
    """Searches for held-out classes by random draws. Every image must have a pair.

    Args:
        positions: (I,) each image's position in a shuffled order. Duplicates share one position,
            and count as one image.
    """

    def __init__(self, annotations: Annotations, positions: np.ndarray) -> None:
        vocabulary = annotations.vocabulary
        kept = ~annotations.ignored
        self.num_classes = len(vocabulary.combinations)
        keys = positions[annotations.interaction_images] * self.num_classes + annotations.classes
        # One row per image and class.
        rows, self.triplets = np.unique(keys[kept], return_counts=True)
        self.images, self.classes = np.divmod(rows, self.num_classes)
        self.starts = np.searchsorted(self.images, np.arange(positions.max() + 2))
        self.image_triplets = np.add.reduceat(self.triplets, self.starts[:-1])
        # In name order, so that the order of a file's classes does not change the draws.
        names = [tuple(map(name_key, pair)) for pair in vocabulary.combination_names()]
        self.present = np.array(sorted(np.unique(self.classes), key=names.__getitem__))
        verbs, self.objects = np.array(vocabulary.combinations)[self.present].T
        self.verbs = np.cumsum(np.diff(verbs, prepend=verbs[0]) != 0)

    def best_draw(self, random: np.random.RandomState, shipped: np.ndarray | None) -> np.ndarray:
        """Return each class's part: the first draw that fits Table 1, or else the nearest."""
        if shipped is not None and self.violations(shipped) < (0, 0, 0, _SHIPPED_SLACK):
            return shipped
        # If no verb has ten objects, a tenth rounds down to none, so round at random instead.
        roundings = (False, True) if np.bincount(self.verbs).max() >= 10 else (True,)
        draws = (self.draw(random, up) for up in roundings for _ in range(_NOVEL_DRAWS))
        nothing_held_out = np.full(self.num_classes, SEEN, np.int8)
        return _best_candidate(chain([nothing_held_out], draws), self.violations)

    def draw(self, random: np.random.RandomState, may_round_up: bool) -> np.ndarray:
        """Hold out a tenth of each verb's objects, then a ninth of the rest, never the last."""
        sizes = np.bincount(self.verbs)
        extra = random.random_sample((2, len(sizes))) if may_round_up else (0, 0)
        test = np.minimum(sizes / 10 + extra[0], sizes - 1).astype(int)
        rest = sizes - test
        testval = np.minimum(rest / 9 + extra[1], rest - 1).astype(int)
        order = np.lexsort((random.random_sample(len(self.verbs)), self.verbs))
        rank = rank_in_group(self.verbs)
        parts = np.full(self.num_classes, SEEN, np.int8)
        parts[self.present[order[rank < (test + testval)[self.verbs]]]] = TESTVAL
        parts[self.present[order[rank < test[self.verbs]]]] = TEST
        return parts

    def image_parts(self, class_parts: np.ndarray) -> np.ndarray:
        """Return SEEN, TESTVAL or TEST for each image."""
        parts = np.full(len(self.starts) - 1, SEEN, np.int8)
        row_parts = class_parts[self.classes]
        for part in (TESTVAL, TEST):
            parts[self.images[row_parts == part]] = part
        return parts

    def violations(self, class_parts: np.ndarray) -> Violations:
        """Return: no training image; empty parts; verbs and objects not in train; size error."""
        image_parts = self.image_parts(class_parts)
        row_parts = image_parts[self.images]
        seen_images = np.flatnonzero(image_parts == SEEN)
        counted = self.triplets * (class_parts[self.classes] == row_parts)
        held_out = np.array([counted[row_parts == part].sum() for part in (TESTVAL, TEST)])

        # Trainval can take no image that is the only one of some class.
        images_per_class = np.bincount(self.classes[row_parts == SEEN], minlength=self.num_classes)
        is_only_image = (row_parts == SEEN) & (images_per_class == 1)[self.classes]
        trainval_is_empty = len(np.unique(self.images[is_only_image])) == len(seen_images)
        empty_parts = int(np.count_nonzero(held_out == 0)) + trainval_is_empty

        trained = images_per_class[self.present] > 0
        lost_verbs = set(self.verbs.tolist()) - set(self.verbs[trained].tolist())
        lost_objects = set(self.objects.tolist()) - {NO_OBJECT, *self.objects[trained].tolist()}

        total = self.triplets.sum()
        train_images = seen_images[round(len(seen_images) / 8) :]
        train_share = self.image_triplets[train_images].sum() / total
        held_out_errors = np.abs(held_out / total / _TARGET_SHARES - 1)
        size_error = np.maximum(held_out_errors - _TOLERANCE, 0).sum()
        size_error += max(1 - train_share / _MIN_TRAIN_SHARE, 0)
        return not len(seen_images), empty_parts, len(lost_verbs) + len(lost_objects), size_error

    def choose_trainval(self, seen: np.ndarray) -> np.ndarray:
        """Return a mask of an eighth of the ``seen`` images, whose classes all stay in train."""
        left_in_train = np.bincount(self.classes[seen[self.images]], minlength=self.num_classes)
        chosen = np.zeros_like(seen)
        wanted = max(round(seen.sum() / 8), 1)
        for image in np.flatnonzero(seen):
            classes = self.classes[self.starts[image] : self.starts[image + 1]]
            if left_in_train[classes].min() > 1:
                left_in_train[classes] -= 1
                chosen[image] = True
                wanted -= 1
                if not wanted:
                    break
        return chosen


def combination_folds(annotations: Annotations, seed: int) -> np.ndarray:
    """Return the (C,) fold of each combination, or ``NO_FOLD`` if it is its verb's only one.

    Large ones are assigned first, each to the smallest of the folds with the fewest of its verb.
    """
    vocabulary = annotations.vocabulary
    sizes = np.array(training_vocabulary(annotations).train_counts)
    verbs, objects = np.array(vocabulary.combinations, np.int64).reshape(-1, 2).T
    occurs = (sizes > 0) & (objects != NO_OBJECT)
    eligible = np.flatnonzero(occurs & (np.bincount(verbs, occurs)[verbs] > 1))
    if len(eligible) < FOLDS:
        raise InputError(
            f"{FOLDS} folds need as many combinations whose verb also occurs with another object; "
            f"these annotations have {len(eligible)}"
        )
    names = [tuple(map(name_key, pair)) for pair in vocabulary.combination_names()]
    eligible = np.array(sorted(eligible, key=names.__getitem__))  # A file's order must not matter.
    noisy_sizes = sizes[eligible] * np.random.RandomState(seed).uniform(0.5, 1, len(eligible))
    folds = np.full(len(sizes), NO_FOLD)
    fold_sizes = np.zeros(FOLDS)
    verb_counts = np.zeros((len(vocabulary.verbs), FOLDS))
    for combination in eligible[np.argsort(-noisy_sizes)]:
        fold = np.lexsort((fold_sizes, verb_counts[verbs[combination]]))[0]
        folds[combination] = fold
        fold_sizes[fold] += sizes[combination]
        verb_counts[verbs[combination], fold] += 1
    return folds
