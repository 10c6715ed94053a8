import json
from itertools import islice

import numpy as np
import pytest
from PIL import ExifTags, Image

from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.datasets.sampler import ResumableSampler
from mmhoi.datasets.scenes import generated_scenes, write_scenes
from mmhoi.errors import InputError
from mmhoi.formats import write_annotations
from mmhoi.structures.instances import Instances
from tests.annotation_makers import FAR, LEFT, RIGHT, make_truth

NEAR_LEFT = (0, 0, 10, 9)
ROWS = [
    ("ride", "horse", LEFT, RIGHT),
    ("hold", "horse", NEAR_LEFT, RIGHT),
    ("feed", "horse", LEFT, RIGHT, True),
    ("hold", "cup", LEFT, FAR),
]


def dataset_of(folder, images, **settings):
    write_annotations(make_truth(images), folder / "a.json")
    return HOIDataset(data_root=str(folder), ann_file="a.json", **settings)


def labelled(dataset, item, key="positive"):
    objects, verbs = dataset.vocabulary.objects, dataset.vocabulary.verbs
    labels = item["instances"].labels[item["pairs"][:, 1]]
    return [
        (objects[n], {verbs[v] for v in np.flatnonzero(row)})
        for n, row in zip(labels, item[key], strict=True)
    ]


def test_annotated_pairs_are_merged_and_keep_all_their_verbs(tmp_path):
    dataset = dataset_of(tmp_path, {"empty.jpg": [], "a.jpg": ROWS})
    assert labelled(dataset, dataset[1]) == [("horse", {"ride", "hold"}), ("cup", {"hold"})]
    assert labelled(dataset, dataset[1], "ignored") == [("horse", {"feed"}), ("cup", set())]
    assert dataset[0]["pairs"].shape == (0, 2) and dataset[0]["positive"].shape == (0, 3)


def test_detected_pairs_get_the_verbs_of_every_match_in_the_right_class(tmp_path):
    dataset = dataset_of(tmp_path, {"a.jpg": ROWS}, instances="annotated_boxes")
    names = ["person", "horse", "cup", "cup", "horse"]
    boxes = np.array([LEFT, RIGHT, FAR, RIGHT, (20, 0, 24.9, 10)])
    labels = np.array([dataset.vocabulary.objects.index(name) for name in names])
    dataset.cached = [(Instances.from_boxes(boxes, labels), (100, 100))]
    expected = [("horse", {"ride", "hold"}), ("cup", {"hold"}), ("cup", set()), ("horse", set())]
    assert labelled(dataset, dataset[0]) == expected


@pytest.mark.parametrize(("match_iou", "verbs"), [(0.5, {"ride"}), (0.7, set())])
def test_match_iou_decides_whether_a_loose_box_shares_the_verbs(tmp_path, match_iou, verbs):
    dataset = dataset_of(
        tmp_path, {"a.jpg": ROWS[:1]}, instances="annotated_boxes", match_iou=match_iou
    )
    labels = np.array([dataset.vocabulary.objects.index(n) for n in ("person", "horse", "horse")])
    boxes = np.array([LEFT, RIGHT, (20, 0, 26, 10)])
    dataset.cached = [(Instances.from_boxes(boxes, labels), (100, 100))]
    assert labelled(dataset, dataset[0]) == [("horse", {"ride"}), ("horse", verbs)]


@pytest.mark.parametrize("match_iou", [0, 50])
def test_a_match_iou_that_would_label_all_pairs_or_none_is_an_error(tmp_path, match_iou):
    with pytest.raises(InputError, match="match_iou"):
        dataset_of(tmp_path, {"a.jpg": ROWS}, match_iou=match_iou)


def test_an_unannotated_pair_is_a_negative_and_not_no_interaction(tmp_path):
    rows = [("no_interaction", "person", LEFT, RIGHT)]
    dataset = dataset_of(tmp_path, {"a.jpg": rows}, instances="annotated_boxes")
    assert dataset[0]["pairs"].tolist() == [[0, 1], [1, 0]]
    assert dataset[0]["positive"].tolist() == [[True], [False]] and not dataset[0]["ignored"].any()


def test_a_person_whom_nobody_annotated_is_no_negative(tmp_path):
    dataset_of(tmp_path, {"a.jpg": [("hug", "person", LEFT, RIGHT)]})
    data = json.loads((tmp_path / "a.json").read_text())
    data["annotations"][1]["unlabelled"] = True
    (tmp_path / "a.json").write_text(json.dumps(data))
    dataset = HOIDataset(data_root=str(tmp_path), ann_file="a.json", instances="annotated_boxes")
    assert dataset[0]["ignored"].tolist() == [[False], [True]]


def test_transforms_move_the_boxes_with_the_pixels(tmp_path):
    pixels = np.zeros((100, 100, 3), np.uint8)
    pixels[0:10, 20:30] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    steps = [
        dict(type="LoadImage"),
        dict(type="ResizeLongSide", size=50),
        dict(type="RandomMirror", prob=1),
    ]
    item = dataset_of(tmp_path, {"a.png": ROWS[:1]}, pipeline=steps)[0]
    assert item["bboxes"][1].tolist() == [35, 0, 40, 5]
    assert item["img"][0:5, 35:40].min() == 255 and item["img"].sum() == 25 * 3 * 255
    hidden = dataset_of(tmp_path, {"a.png": ROWS[:1]}, pipeline=[*steps, dict(type="HideObjects")])[
        0
    ]
    assert hidden["img"].max() == 127 and np.count_nonzero(hidden["img"]) == 25 * 3


def test_augmentation_follows_the_seed_and_stays_in_bounds(tmp_path):
    dataset = dataset_of(tmp_path, {"a.jpg": ROWS}, pipeline=[dict(type="JitterBoxes", amount=0.1)])
    one, again, other = (dataset[0, seed] for seed in (1, 1, 2))
    assert (one["bboxes"] == again["bboxes"]).all() and (one["bboxes"] != other["bboxes"]).any()
    assert abs(one["bboxes"] - one["instances"].boxes).max() <= 1 and one["bboxes"].min() == 0


def test_the_cap_on_pairs_keeps_mostly_those_that_interact(tmp_path):
    rows = [
        ("hold", "cup", (10 * n, 0, 10 * n + 5, 5), (10 * n, 50, 10 * n + 5, 55)) for n in range(8)
    ]
    steps = [dict(type="SamplePairs", count=8)]
    item = dataset_of(tmp_path, {"a.jpg": rows}, instances="annotated_boxes", pipeline=steps)[0]
    assert (len(item["pairs"]), item["positive"].sum()) == (8, 6)


@pytest.mark.parametrize(("policy", "size"), [("apply", (20, 30)), ("ignore", (30, 20))])
def test_the_exif_policy_decides_which_size_is_right(tmp_path, policy, size):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (30, 20)).save(tmp_path / "a.jpg", exif=exif)

    def load(width, height):
        data = dict(
            info=dict(exif=policy), categories=[], annotations=[], verbs=[], interactions=[]
        )
        data["images"] = [dict(id=1, file_name="a.jpg", width=width, height=height)]
        (tmp_path / "a.json").write_text(json.dumps(data))
        return HOIDataset([dict(type="LoadImage")], str(tmp_path), ann_file="a.json")[0]["img"]

    assert load(*size).shape[1::-1] == size
    with pytest.raises(
        InputError, match=r"a\.jpg: the picture is \d0x\d0, but its annotation says"
    ):
        load(*size[::-1])


def test_ranks_share_one_stream_that_can_start_anywhere():
    def stream(count, **place):
        sampler = ResumableSampler(range(5), seed=3)
        vars(sampler).update(place)
        return list(islice(sampler, count))

    whole = stream(12)
    assert (
        sorted(image for image, _ in whole[:5])
        == sorted(image for image, _ in whole[5:10])
        == [*range(5)]
    )
    assert len(set(whole)) == 12
    assert stream(4, start=4, rank=1, world_size=2) == whole[5::2]


def test_scenes_are_the_same_each_time_and_blank_objects_change_only_pixels(tmp_path):
    write_scenes(tmp_path, 20)
    cached, blank = generated_scenes(20), generated_scenes(20, blank_objects=True)
    assert all(
        path.read_bytes() == (cached / path.name).read_bytes() for path in tmp_path.iterdir()
    )
    one, two = (HOIDataset(data_root=str(f), ann_file="annotations.json") for f in (cached, blank))
    assert (one.annotations.verbs == two.annotations.verbs).all()
    assert (cached / "scene_000001.png").read_bytes() != (blank / "scene_000001.png").read_bytes()


def test_negatives_can_be_thinned_and_impossible_verbs_left_untrained(tmp_path):
    steps = [dict(type="SampleNegatives", count=0)]
    settings = dict(instances="annotated_boxes", merge_iou=0.7, ignore_invalid=True)
    images = {"a.jpg": [*ROWS[:1], ("hold", "cup", FAR, LEFT)]}
    assert len(dataset_of(tmp_path, images, **settings)[0]["pairs"]) == 6
    dataset = dataset_of(tmp_path, images, pipeline=steps, **settings)
    assert labelled(dataset, dataset[0], "ignored") == [("horse", {"hold"}), ("cup", {"ride"})]
