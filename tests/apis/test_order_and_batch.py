"""An interaction's score depends neither on the order of the boxes nor on the other images."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmhoi.apis import HOIInferencer
from tests.export_makers import language_model, model_with, save_model
from tests.model_makers import SMALL_THREE_BRANCH, small_detector
from tests.strategies import boxes

SIDE = 48
# Each example runs a model, so there are fewer.
FEW = settings(max_examples=settings().max_examples // 4)


@pytest.fixture(scope="module", params=["three_branch", "vsgat", "geometry", "language", "layout"])
def inferencer(request, tmp_path_factory, _tiny_siglip):
    folder = tmp_path_factory.mktemp("model")
    makers = {
        "three_branch": lambda: model_with(folder, **SMALL_THREE_BRANCH),
        "vsgat": lambda: model_with(
            folder, small_detector(), head=dict(type="VSGATHead", channels=16), word_channels=6
        ),
        "geometry": lambda: model_with(folder, head=dict(type="GeometryHead")),
        "language": lambda: language_model(folder),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmhoi.perception.encoders.crops.shared_siglip", lambda _: _tiny_siglip)
        if request.param == "layout":
            yield HOIInferencer("layout", "cpu")
        else:
            yield HOIInferencer(save_model(makers[request.param](), folder / "a.pth"), "cpu")


@st.composite
def scenes(draw, labels):
    """Return random pixels of a random width, and a person's box among others."""
    shape = SIDE, draw(st.sampled_from([SIDE, 2 * SIDE - 1])), 3
    image = np.random.default_rng(draw(st.integers(0, 99))).integers(0, 256, shape, np.uint8)
    corners = draw(st.lists(boxes(step=4, side=SIDE), min_size=2, max_size=5, unique=True))
    names = ["person", *(draw(st.sampled_from(labels)) for _ in corners[1:])]
    return image, [dict(label=name, bbox=box) for name, box in zip(names, corners, strict=True)]


def scores_of(result):
    """Return each interaction's score, under its verb and its two boxes."""
    record = result.to_dict()
    corners = {n: tuple(one["bbox"]) for n, one in enumerate(record["instances"])}
    return {
        (one["verb"], corners[one["subject"]], corners.get(one["object"])): one["score"]
        for one in record["interactions"]
    }


def assert_alike(one, other):
    assert scores_of(one) == pytest.approx(scores_of(other), rel=1e-3, abs=1e-6)


@FEW
@given(data=st.data())
def test_the_order_of_the_boxes_changes_no_score(inferencer, data):
    image, given_boxes = data.draw(scenes(inferencer.vocabulary.objects[:3]))
    shuffled = data.draw(st.permutations(given_boxes))
    one, other = inferencer([image, image], boxes=[given_boxes, shuffled], threshold=0)
    assert scores_of(one)
    assert_alike(one, other)


@FEW
@given(data=st.data())
def test_the_rest_of_the_batch_changes_no_score(inferencer, data):
    batch = data.draw(st.lists(scenes(inferencer.vocabulary.objects[:3]), min_size=2, max_size=3))
    images, given_boxes = map(list, zip(*batch, strict=True))
    alone = inferencer(images, boxes=given_boxes, threshold=0)
    together = inferencer(images, boxes=given_boxes, threshold=0, batch_size=len(images))
    for one, other in zip(alone, together, strict=True):
        assert_alike(one, other)
