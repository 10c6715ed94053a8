from collections import Counter

import pytest

from mmhoi.datasets.splits import FOLDS, fold_split
from mmhoi.errors import InputError
from tests.annotation_makers import LEFT, RIGHT, make_truth, rows_of

SHARED = [(f"verb{v}", f"thing{o}") for v in range(6) for o in range(v + 2)]


def truth_of(combinations):
    rows = [(*pair, LEFT, RIGHT) for n, pair in enumerate(combinations) for _ in range(2 + n % 4)]
    return make_truth({f"{n}.jpg": [row] for n, row in enumerate(rows)})


def combinations_in(part):
    return {row[:2] for rows in rows_of(part).values() for row in rows}


def test_each_combination_is_held_out_once_and_no_verb_is_lost():
    truth, held_out = truth_of([*SHARED, ("ski", "skis")]), Counter()
    for seed in range(FOLDS):
        train, trainval, testval, test = map(combinations_in, fold_split(truth, seed).values())
        assert test and trainval <= train and not train & (test | testval) and not test & testval
        assert len({verb for verb, _ in train}) == 7
        held_out.update(test)
    assert held_out == dict.fromkeys(SHARED, 1)


def test_too_few_combinations_are_refused():
    with pytest.raises(InputError, match="these annotations have 5"):
        fold_split(truth_of(SHARED[:5]))
