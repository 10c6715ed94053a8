from dataclasses import replace

import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.merging import training_vocabulary
from mmhoi.structures.vocabulary import Vocabulary
from tests.annotation_makers import LEFT, RIGHT, make_truth, random_rows, rows_of


@pytest.mark.parametrize("images", [[], [3], [7, 0, 5, 11], list(range(12))])
def test_select_keeps_each_images_rows(images):
    truth = make_truth(random_rows(0, 4, lambda _: False))
    rows = list(rows_of(truth).items())
    assert list(rows_of(truth.select(images)).items()) == [rows[n] for n in images]


def test_concatenate_joins_classes_by_name():
    first = make_truth({"a": [("sit_on", "stop_sign", LEFT, RIGHT)]})
    second = make_truth({"b": [("run", None, LEFT, None), ("Sit On", "Stop Sign", RIGHT, LEFT)]})
    assert rows_of(Annotations.concatenate([first, second])) == {
        "a": [("sit_on", "stop_sign", LEFT, RIGHT)],
        "b": [("run", None, LEFT, None), ("sit_on", "stop_sign", RIGHT, LEFT)],
    }
    with pytest.raises(InputError, match="EXIF"):
        Annotations.concatenate([first, replace(second, apply_exif=False)])


def test_in_vocabulary_appends_what_it_lacks():
    vocabulary = Vocabulary(("Dog", "person"), ("walk",), (1,), ((0, 0),), (7,))
    truth = make_truth({"a": [("pet", "cat", LEFT, RIGHT), ("walk", "dog", LEFT, RIGHT)]})
    joined = truth.in_vocabulary(vocabulary)
    assert joined.vocabulary == Vocabulary(
        ("Dog", "person", "cat"), ("walk", "pet"), (1,), ((0, 0), (1, 2)), (7, 0)
    )
    assert joined.classes.tolist() == [1, 0]


def test_training_counts_are_of_merged_pairs_that_are_not_set_aside():
    ride, near = ("ride", "horse", LEFT, RIGHT), ("ride", "horse", (0, 0, 10, 9), RIGHT)
    truth = make_truth({"a": [ride, near, ("pet", "horse", LEFT, RIGHT, True)], "b": [ride]})
    assert training_vocabulary(truth).train_counts == (2, 0)
    assert training_vocabulary(truth.select([])).train_counts == (0, 0)


def test_class_ids_agree_with_the_table():
    vocabulary = make_truth(random_rows(1, 2, lambda _: False)).vocabulary
    for verb, obj in np.ndindex(len(vocabulary.verbs), len(vocabulary.objects) + 1):
        pair = verb, obj - 1
        expected = vocabulary.combinations.index(pair) if pair in vocabulary.combinations else -1
        assert vocabulary.class_ids(*np.array([pair]).T) == expected
