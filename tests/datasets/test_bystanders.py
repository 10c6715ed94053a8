import numpy as np
import pytest

from mmhoi.datasets.image_steps import HideObjects
from mmhoi.datasets.transforms import AddBystanders, PartialSubject, RandomMirror
from mmhoi.errors import InputError
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.instances import Instances

BOXES = np.array([[100, 100, 200, 300], [150, 180, 190, 220]], np.float32)


def results(positive):
    return dict(
        instances=Instances.from_boxes(BOXES, np.array([0, 1])),
        bboxes=BOXES,
        pairs=np.array([[0, 1]]),
        positive=np.array([[positive, False]]),
        ignored=np.array([[False, True]]),
    )


def test_copies_are_negatives_that_no_one_could_take_for_the_original():
    np.random.seed(0)
    added = AddBystanders(count=40, replace=0)(results(True))
    labels, pairs = added["instances"].labels, added["pairs"]
    assert len(pairs) == len(labels) - 1 > 20 and {*labels[2:]} == {0, 1}
    assert (labels[pairs] == (0, 1)).all() and added["ignored"][:, 1].all()
    assert added["positive"].nonzero()[0].tolist() == [0]
    assert (box_iou(added["bboxes"][2:], BOXES)[np.arange(len(labels) - 2), labels[2:]] < 0.5).all()


def test_an_original_may_be_replaced_and_an_idle_image_stays():
    np.random.seed(0)
    assert not AddBystanders(count=20, replace=1)(results(True))["positive"].any()
    assert len(AddBystanders(count=20)(results(False))["pairs"]) == 1


def with_features(**features):
    instances = Instances(BOXES, np.array([0, 1]), np.float32([0.9, 0.4]), features)
    return results(True) | dict(instances=instances, img_shape=(400, 1000))


def test_a_copy_has_its_originals_score():
    np.random.seed(0)
    added = AddBystanders(count=9)(with_features())["instances"]
    assert len(added.scores) > 2 and (added.scores == np.float32([0.9, 0.4])[added.labels]).all()


@pytest.mark.parametrize("step", [AddBystanders(), RandomMirror(), HideObjects()])
def test_cached_features_that_cannot_follow_the_boxes_are_refused(step):
    with pytest.raises(InputError, match=r"cached features \(box\)"):
        step(with_features(box=np.ones((2, 4))))


def test_cached_crops_are_mirrored_with_the_boxes():
    mirrored = RandomMirror(prob=1)(with_features(region=BOXES[:1], crop=np.ones((1, 4))))
    region = mirrored["instances"].features["region"]
    assert region.tolist() == mirrored["bboxes"][:1].tolist() == [[800, 100, 900, 300]]


@pytest.mark.parametrize("arm_share", [0, 1])
def test_a_partial_subject_still_touches_its_object_and_keeps_its_label(arm_share):
    np.random.seed(0)
    shares = []
    for _ in range(50):
        given = results(True) | dict(img_shape=(400, 400))
        shrunk = PartialSubject(prob=1, arm_share=arm_share)(given)
        subject, obj = shrunk["bboxes"]
        assert box_iou(subject[None], obj[None]) > 0 and shrunk["positive"].tolist() == [[1, 0]]
        assert obj[2:] - obj[:2] == pytest.approx(40)
        shares.append((subject[2:] - subject[:2]).prod() / (100 * 200))
    assert np.median(shares) < 0.8 and BOXES[0].tolist() == [100, 100, 200, 300]
