"""A metric depends on what was predicted, and not on how the files order it."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmhoi.evaluation.scoring import evaluate
from tests.annotation_makers import make_predictions, make_truth
from tests.strategies import boxes, images

CLASSES = {
    "hico": dict(verbs=["hold", "wash"], objects=["cup", "dog"]),
    "vcoco": dict(verbs=["hold_obj", "cut_instr"], objects=["cup", None]),
    "recall": dict(verbs=["hold", "wash", "lift"], objects=["cup", "dog"]),
}
NAMES = st.sampled_from([f"{n}.jpg" for n in range(6)])
COARSE = boxes(step=25)  # So that boxes often coincide.


@st.composite
def cases(draw, metric):
    """Return true rows, and predictions of some of them among others. No two scores are equal."""
    true = draw(images(**CLASSES[metric], box=COARSE, names=NAMES))
    others = draw(images(**CLASSES[metric], box=COARSE, names=NAMES))
    rows = {
        name: draw(st.lists(st.sampled_from(own), max_size=5)) + others.get(name, []) if own else []
        for name, own in true.items()
    }
    total = sum(map(len, rows.values()))
    ranks = iter(draw(st.permutations(range(1, total + 1))))
    found = {name: [(*row, next(ranks) / total) for row in own] for name, own in rows.items()}
    return true, found


@pytest.fixture(scope="module", autouse=True)
def any_boxes_are_scored():
    """A few random boxes can look, by chance, like true ones in another convention."""
    with patch("mmhoi.evaluation.alignment.check_box_convention"):
        yield


def shuffled(data, rows, within=True):
    names = data.draw(st.permutations(list(rows)))
    return {n: data.draw(st.permutations(rows[n])) if within else rows[n] for n in names}


def assert_scores_alike(one, other):
    assert one.summary == pytest.approx(other.summary)
    assert one.per_class.keys() == other.per_class.keys()
    for column, values in one.per_class.items():
        assert values == pytest.approx(other.per_class[column])


@pytest.mark.parametrize("metric", CLASSES)
@given(data=st.data())
def test_the_order_of_images_and_predictions_changes_nothing(metric, data):
    """The order of an image's true pairs decides between equal overlaps, as it does officially."""
    true, found = data.draw(cases(metric))
    expected = evaluate(make_truth(true), make_predictions(found), metric)
    truth = make_truth(shuffled(data, true, within=False))
    assert_scores_alike(evaluate(truth, make_predictions(shuffled(data, found)), metric), expected)


@pytest.mark.parametrize("metric", ["hico", "vcoco"])
@given(data=st.data())
def test_only_the_ranks_of_the_scores_count_for_average_precision(metric, data):
    true, found = data.draw(cases(metric))
    squared = {name: [(*row[:4], row[4] ** 2) for row in own] for name, own in found.items()}
    one, other = (evaluate(make_truth(true), make_predictions(x), metric) for x in (found, squared))
    assert one.per_class == other.per_class
