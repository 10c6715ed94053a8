import numpy as np
import pytest
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from PIL import Image
from torchvision.transforms import functional

from mmhoi.config_files import read_config
from mmhoi.datasets.transforms import CropPairs, JitterColors, ResizeShortSide
from mmhoi.structures.instances import Instances

BOXES = np.array([[10, 10, 60, 110], [70, 40, 100, 70], [130, 90, 155, 115]])


def painted():
    """Box n fills channel n. Each pair has a verb of its own."""
    image = np.zeros((120, 160, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(BOXES):
        image[y1:y2, x1:x2, channel] = 255
    instances = Instances.from_boxes(BOXES, np.arange(3))
    labels = dict(positive=np.eye(3, dtype=bool), ignored=np.zeros((3, 3), bool))
    pairs = np.array([[0, 1], [0, 2], [0, -1]])
    known = dict(instances=instances, bboxes=instances.boxes, pairs=pairs, **labels)
    return dict(file_name="a.jpg", img=image, img_shape=(120, 160), **known)


def painted_box(image, channel):
    ys, xs = np.nonzero(image[..., channel] > image.min(axis=2) + 20)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def test_a_crop_keeps_the_visible_boxes_with_their_pairs_and_labels():
    counts = set()
    for seed in range(60):
        np.random.seed(seed)
        cut = CropPairs(min_size=30, max_size=150)(painted())
        labels = cut["instances"].labels
        assert cut["img"].shape[:2] == cut["img_shape"]
        assert labels.tolist() == np.flatnonzero(cut["img"].any(axis=(0, 1))).tolist()
        assert cut["bboxes"].tolist() == [painted_box(cut["img"], label) for label in labels]
        visible = {*labels, -1}
        kept = [row for row, pair in enumerate(painted()["pairs"]) if visible.issuperset(pair)]
        assert cut["positive"].argmax(axis=1).tolist() == kept
        assert np.append(labels, -1)[cut["pairs"]].tolist() == painted()["pairs"][kept].tolist()
        counts.add(len(kept))
    assert counts == {0, 1, 2, 3}


def test_qpics_whole_augmentation_keeps_boxes_on_their_pixels():
    steps = read_config("mmhoi::qpic/qpic_r50_hico.py").train_dataloader.dataset.pipeline
    with DefaultScope.overwrite_default_scope("mmhoi"):
        pipeline = Compose(steps[:-1])
    shapes = set()
    for seed in range(8):
        np.random.seed(seed)
        done = pipeline(painted())
        shapes.add(done["img_shape"])
        assert 480 <= min(done["img_shape"]) <= 800 and max(done["img_shape"]) <= 1334
        for label, box in zip(done["instances"].labels, done["bboxes"], strict=True):
            np.testing.assert_allclose(box, painted_box(done["img"], label), atol=6)
    assert len(shapes) > 4


@pytest.mark.parametrize(("limit", "shape"), [(None, (60, 80)), (40, (30, 40))])
def test_the_long_sides_limit_comes_before_the_short_side(limit, shape):
    resized = ResizeShortSide(60, limit)(painted())
    assert (resized["img"].shape[:2], resized["ori_shape"]) == (shape, (120, 160))
    np.testing.assert_allclose(resized["bboxes"], BOXES * shape[0] / 120)


def test_the_colors_change_as_torchvisions_do():
    np.random.seed(0)
    image = np.random.randint(0, 256, (8, 8, 3), np.uint8)
    state = np.random.get_state()
    expected = Image.fromarray(image[..., ::-1])
    for name in np.random.permutation(["brightness", "contrast", "saturation"]):
        expected = getattr(functional, f"adjust_{name}")(expected, np.random.uniform(0.6, 1.4))
    np.random.set_state(state)
    np.testing.assert_array_equal(JitterColors()(dict(img=image))["img"][..., ::-1], expected)
