"""Hundreds of boxes in one image are scored a neighbourhood at a time."""

import numpy as np
import pytest

from mmhoi.apis import HOIInferencer, Video
from mmhoi.structures.instances import Instances
from mmhoi.structures.neighbourhoods import neighbourhoods
from mmhoi.structures.vocabulary import NO_OBJECT
from tests.export_makers import language_model, save_model

IMAGE = np.zeros((1000, 1920, 3), np.uint8)


def crowd(obj):
    """150 people, each followed by an object that overlaps them."""
    corners = (np.tile([n % 15 * 128, n // 15 * 100], 2) for n in range(150))
    shapes = {"person": [30, 4, 50, 44], obj: [24, 26, 58, 60]}
    return [dict(label=label, bbox=at + box) for at in corners for label, box in shapes.items()]


def test_300_tracks_never_reach_the_head_at_once_and_every_rider_is_found():
    layout, edges = HOIInferencer("layout"), []
    layout.model.network.head.register_forward_pre_hook(
        lambda _, inputs: edges.append(len(inputs[1].edges.ends))
    )
    boxes = [{**box, "track": n} for n, box in enumerate(crowd("bicycle"))]
    (result,) = layout(Video([IMAGE]), boxes=[boxes], find="ride bicycle", threshold=0)
    assert max(edges) < 100 * 100  # The head's memory follows its edges.
    found = result.prediction
    pairs = list(zip(found.tracks[found.subjects], found.tracks[found.objects], strict=True))
    assert len(set(pairs)) == len(pairs) < 150 * 25
    best = {subject: obj for subject, obj in reversed(pairs)}
    assert best == {n: n + 1 for n in range(0, 300, 2)}


def test_a_model_with_crops_judges_everyone_in_a_crowd(tmp_path, tiny_siglip):
    inferencer = HOIInferencer(save_model(language_model(tmp_path), tmp_path / "m.pth"), "cpu")
    sizes = []
    inferencer.model.network.head.prior.register_forward_pre_hook(
        lambda _, inputs: sizes.append(len(inputs[0].boxes))
    )
    found = inferencer(IMAGE, boxes=crowd("gear"), threshold=0)[0].prediction
    pairs = set(zip(found.subjects.tolist(), found.objects.tolist(), strict=True))
    assert {(n, obj) for n in range(0, 300, 2) for obj in (n + 1, NO_OBJECT)} <= pairs
    assert max(sizes) <= 100


@pytest.mark.parametrize("spread", [1000, 0])
def test_features_follow_their_boxes_and_a_distant_kite_is_kept(spread):
    corners = np.random.default_rng(0).uniform(0, spread, (200, 2))
    corners[-1] = 5000
    labels = np.arange(200) == 199
    features = dict(box=np.arange(200)[:, None], crop_of_pair=np.arange(200 * 200))
    instances = Instances(np.c_[corners, corners + 20], labels, np.ones(200), features)
    pairs = np.argwhere(~np.eye(200, dtype=bool))[: 199 * 199]
    with_kite = []
    for part in neighbourhoods(instances, pairs):
        own = part.of(instances).features
        assert (own["box"][:, 0] == part.rows).all() and len(part.rows) <= 100
        assert (own["crop_of_pair"] == (200 * part.rows[:, None] + part.rows).ravel()).all()
        assert (part.rows[part.pairs] == pairs[part.pair_rows]).all()
        with_kite += part.rows[part.is_own[:, -2]].tolist()
    assert sorted(with_kite) == list(range(199))
