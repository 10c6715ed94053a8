"""The novel split as cross-validation, for data too small for one draw to say much."""

import numpy as np

from mmhoi.datasets.splits import NO_TWINS, SEEN, TEST, TESTVAL, novel_split
from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.merging import training_vocabulary
from mmhoi.structures.names import name_key
from mmhoi.structures.vocabulary import NO_OBJECT

FOLDS = 10
NO_FOLD = -1


def fold_split(
    annotations: Annotations, seed: int = 0, twins: np.ndarray = NO_TWINS
) -> dict[str, Annotations]:
    """Return `novel_split`'s parts, with one fold of the combinations as test.

    Seeds 0 to 9 hold out each fold once; the next ten deal the folds anew. The following fold is
    testval, but for the verbs that training would then lose.
    """
    deal, fold = divmod(seed, FOLDS)
    folds = combination_folds(annotations, deal)
    verbs = np.array(annotations.vocabulary.combinations)[:, 0]
    test, testval = folds == fold, folds == (fold + 1) % FOLDS
    testval &= np.isin(verbs, verbs[(folds != NO_FOLD) & ~test & ~testval])
    class_parts = np.select([test, testval], [TEST, TESTVAL], SEEN)
    return novel_split(annotations, seed, twins, class_parts)


def combination_folds(annotations: Annotations, seed: int) -> np.ndarray:
    """Return the (C,) fold of each combination, or ``NO_FOLD`` if it is its verb's only one.

    The large ones are dealt first, each to the emptiest of the folds with fewest of its verb.
    """
    vocabulary = annotations.vocabulary
    sizes = np.array(training_vocabulary(annotations).train_counts)
    verbs, objects = np.array(vocabulary.combinations, np.int64).reshape(-1, 2).T
    occurs = (sizes > 0) & (objects != NO_OBJECT)
    dealt = np.flatnonzero(occurs & (np.bincount(verbs, occurs)[verbs] > 1))
    if len(dealt) < FOLDS:
        raise InputError(
            f"{FOLDS} folds need as many combinations whose verb also occurs with another object; "
            f"these annotations have {len(dealt)}"
        )
    names = [tuple(map(name_key, pair)) for pair in vocabulary.combination_names()]
    dealt = np.array(sorted(dealt, key=names.__getitem__))  # A file's order must not matter.
    noisy_sizes = sizes[dealt] * np.random.RandomState(seed).uniform(0.5, 1, len(dealt))
    folds = np.full(len(sizes), NO_FOLD)
    loads, of_verb = np.zeros(FOLDS), np.zeros((len(vocabulary.verbs), FOLDS))
    for combination in dealt[np.argsort(-noisy_sizes)]:
        fold = folds[combination] = np.lexsort((loads, of_verb[verbs[combination]]))[0]
        loads[fold] += sizes[combination]
        of_verb[verbs[combination], fold] += 1
    return folds
