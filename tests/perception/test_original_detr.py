import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError
from mmhoi.io.images import ImageFile, read_image
from mmhoi.perception.cache import FeatureCache
from mmhoi.perception.detectors import Grid, OriginalDETR
from mmhoi.perception.resizing import resized_as_detr
from mmhoi.perception.selection import InstanceSelection
from mmhoi.structures.instances import Instances
from tests.export_makers import model_with, save_model
from tests.model_makers import small_detector


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def small_detr(**settings):
    torch.manual_seed(0)
    return OriginalDETR(
        ("person", "cup"), (96, 64), model=small_detector("detr"), **settings
    ).eval()


@pytest.mark.parametrize(
    ("shape", "resized"),
    [
        ((480, 640), (800, 1066)),
        ((640, 480), (1066, 800)),
        ((361, 640), (752, 1333)),
        ((304, 640), (633, 1332)),
        ((1, 1), (800, 800)),
    ],
)
def test_images_get_the_sizes_of_the_original(shape, resized):
    assert resized_as_detr(noise(*shape), (1333, 800)).shape == (*resized, 3)


def test_an_image_that_would_vanish_is_refused():
    with pytest.raises(InputError, match="too narrow"):
        resized_as_detr(noise(1, 3000), (1333, 800))


def test_boxes_are_suppressed_within_their_class_and_only_then_clipped(monkeypatch):
    # The first two overlap by 0.4, and by 0.8 once clipped. The last two repeat the first.
    relative = torch.tensor([[0.0, 0.5, 1, 1], [0.2, 0.5, 0.4, 1], *[[0.0, 0.5, 1, 1]] * 2])
    logits = torch.tensor([[4.0, 0, 0], [3, 0, 0], [2, 0, 0], [0, 1, 9]])
    for clip_boxes, left in ((False, -0.5), (True, 0)):
        detector = small_detr(clip_boxes=clip_boxes)
        monkeypatch.setattr(detector.model.bbox_head, "forward", lambda _: (logits, relative))
        found, _ = detector.decode(None)
        assert found["labels"].tolist() == [0, 0, 1]
        assert found["boxes"][:, 0].tolist() == [left, 0, left]


def test_training_keeps_the_images_size_and_turns_dropout_on_for_that_call_alone():
    detector, image = small_detr(), noise(40, 50)
    (before,), (first,), (second,) = detector([image]), *map(detector.for_training, [[image]] * 2)
    assert before.maps["grid"].input_size == (80, 64) and first.maps["grid"].input_size == (50, 40)
    assert first.instances.scores[0] != second.instances.scores[0]
    np.testing.assert_array_equal(detector([image])[0].instances.scores, before.instances.scores)


def test_a_grid_gives_the_mean_under_a_box():
    grid = Grid(torch.arange(8.0).view(1, 2, 4), (40, 100), (8, 20))
    assert grid(torch.tensor([[0.0, 0, 40, 100], [30, 50, 40, 100]])).tolist() == [[3.5], [7]]


@pytest.mark.parametrize(
    ("people", "others", "kept"),
    [
        ([0.1, 0.9, 0.05, 0.01], [0.95], [0.9, 0.1, 0.05, 0.95]),
        ([], [0.3, 0.5, 0.4, 0.6, 0.7, 0.8], [0.8, 0.7, 0.6, 0.5, 0.4]),
        ([0.3, 0.4, 0.5, 0.6, 0.1], [], [0.6, 0.5, 0.4, 0.3]),
        ([], [], []),
    ],
)
def test_people_and_other_objects_have_their_own_limits(people, others, kept):
    labels = np.array([0] * len(people) + list(range(1, len(others) + 1)))
    boxes = np.tile([0, 0, 9, 9], (len(labels), 1))
    found = Instances.from_boxes(boxes, labels, np.array(people + others))
    selection = InstanceSelection(0.2, 0.2, nms_iou=1, min_per_kind=3, max_per_kind=5)
    assert selection(found, (0,)).scores.tolist() == pytest.approx(kept)


def test_colour_profiles_are_left_unapplied_as_the_original_leaves_them(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"xXYZ").replace(b"gXYZ", b"rXYZ").replace(b"xXYZ", b"gXYZ")
    files = [tmp_path / "plain.png", tmp_path / "tagged.png"]
    for file, own in zip(files, (None, swapped), strict=True):
        Image.fromarray(noise(30, 40)).save(file, icc_profile=own)
    assert (read_image(files[0]) != read_image(files[1])).any()
    model = model_with(
        tmp_path,
        small_detector("detr"),
        detector=dict(type="OriginalDETR", model=small_detector("detr")),
        head=dict(type="FrequencyHead"),
    )
    plain, tagged = HOIInferencer(save_model(model, tmp_path / "m.pth"), "cpu")(files)
    np.testing.assert_array_equal(plain.prediction.box_scores, tagged.prediction.box_scores)
    cached = FeatureCache(model.perception, batch_size=1).instances(
        [ImageFile(str(file), (30, 40), True) for file in files]
    )
    np.testing.assert_array_equal(cached[0][0].scores, cached[1][0].scores)
