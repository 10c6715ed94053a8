import numpy as np
import pytest

from mmhoi.structures import groups
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.merging import (
    merge_boxes,
    merge_pairs,
    with_boxes_merged,
)
from tests.annotation_makers import LEFT, RIGHT, make_truth, plain_overlap, random_rows, rows_of


@pytest.mark.parametrize("seed", range(5))
def test_merging_agrees_with_a_plain_loop(seed, monkeypatch):
    monkeypatch.setattr(groups, "BLOCK", 7)
    images = random_rows(seed, 15, lambda _: False)
    expected, starts = [], [0]
    for rows in images.values():
        leaders = []
        for row in rows:
            near = [o for o in leaders if o[1] == row[1] and plain_overlap(o, row) >= 0.7]
            leaders += [] if near else [row]
            expected.append(starts[-1] + leaders.index(near[0] if near else row))
        starts.append(starts[-1] + len(leaders))
    pairs = merge_pairs(make_truth(images))
    assert (pairs.pair_of.tolist(), pairs.starts.tolist()) == (expected, starts)


def test_box_iou():
    iou = box_iou(np.array([LEFT, (5, 5, 5, 5)]), np.array([LEFT, (0, 0, 5, 10), RIGHT]))
    assert iou.tolist() == [[1, 0.5, 0], [0, 0, 0]]


def test_merged_boxes_keep_classes_and_images_apart():
    ride, near = ("ride", "horse", LEFT, RIGHT), ("pet", "horse", (0, 0, 10, 9), LEFT)
    truth = make_truth({"a": [ride, near], "b": [ride]})
    assert merge_boxes(truth).tolist() == [0, 1, 0, 3, 4, 5]
    merged = with_boxes_merged(truth)
    assert rows_of(merged) == {"a": [ride, ("pet", "horse", LEFT, LEFT)], "b": [ride]}


def test_two_people_who_hug_stay_two():
    assert merge_boxes(make_truth({"a": [("hug", "person", LEFT, LEFT)]})).tolist() == [0, 1]
