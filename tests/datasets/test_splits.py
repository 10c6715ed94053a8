import numpy as np
import pytest

from mmhoi.datasets import splits
from mmhoi.datasets.splits import novel_split, random_split
from mmhoi.errors import InputError
from mmhoi.formats import read_annotations
from mmhoi.structures.merging import training_vocabulary
from tests.annotation_makers import LEFT, RIGHT, make_truth, random_rows, rows_of

RIDE = ("ride", "horse", LEFT, RIGHT)


@pytest.fixture(scope="module")
def rows():
    return random_rows(0, 3, lambda _: False, 600, 5, [f"thing{n}" for n in range(20)])


def counted(part):
    return set(part.classes[~part.ignored].tolist())


def names(parts):
    return {key: sorted(part.file_names.tolist()) for key, part in parts.items()}


def check_novel(whole, parts):
    train, trainval, testval, test = parts.values()
    with_pairs = whole.file_names[np.unique(whole.interaction_images)]
    assert sorted(name for part in names(parts).values() for name in part) == sorted(with_pairs)
    assert sum(len(part.verbs) for part in parts.values()) == len(whole.verbs)
    assert counted(trainval) <= counted(train)
    assert not counted(test) & {*train.classes, *testval.classes}
    assert not counted(testval) & counted(train)
    assert set(train.verbs) == set(whole.verbs)
    assert set(train.object_labels) == set(whole.object_labels)
    assert len(train) / len(trainval) == pytest.approx(7, abs=0.2)
    assert {part.vocabulary for part in parts.values()} == {training_vocabulary(train)}


def test_the_novel_split_holds_out_whole_classes(rows):
    truth = make_truth(rows)
    parts = novel_split(truth)
    check_novel(truth, parts)
    assert all(counted(part) for part in parts.values()) and parts["test"].ignored.any()


@pytest.mark.parametrize("split", [novel_split, random_split])
def test_the_seed_alone_decides(rows, split):
    truth, backwards = make_truth(rows), make_truth(dict(reversed(rows.items())))
    assert names(split(truth, 1)) == names(split(backwards, 1)) != names(split(truth, 2))


@pytest.mark.parametrize("split", [novel_split, random_split])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_tiny_dataset_still_has_a_train_part(split, count):
    parts = split(make_truth({f"{n}.jpg": [RIDE] for n in range(count)}))
    assert len(parts["train"]) and sum(map(len, parts.values())) == count


def test_the_random_split_keeps_every_image_and_label(rows):
    truth = make_truth(rows)
    parts = random_split(truth)
    assert [len(part) for part in parts.values()] == [480, 60, 60]
    assert {k: v for part in parts.values() for k, v in rows_of(part).items()} == rows_of(truth)
    assert counted(parts["train"]) == counted(truth)


def test_a_folder_stays_in_one_part():
    truth = make_truth({f"video{n % 5}/{n}.jpg": [RIDE] for n in range(50)})
    parts = names(random_split(truth, group_by="folder")).values()
    assert [len({name.split("/")[0] for name in part}) for part in parts] == [3, 1, 1]
    with pytest.raises(InputError, match="three folders"):
        random_split(truth.select([0, 5, 10]), group_by="folder")


def test_real_novel_split(real_data, monkeypatch):
    folder = real_data / "hico_20160224_det"
    whole = read_annotations(folder / "hake_train.json", folder / "instances_test2015.json")
    parts = novel_split(whole)
    check_novel(whole, parts)
    train, _, testval, test = ((~part.ignored).sum() for part in parts.values())
    assert sum(map(len, parts.values())) == 47_179 and train >= 95_000
    assert [testval, test] == pytest.approx([10_408, 10_391], rel=0.1)
    # Another release of the annotations gets the same classes.
    other = whole.select(np.arange(300, len(whole)))
    assert counted(novel_split(other)["test"]) == counted(parts["test"])
    # The shipped classes are those that the search finds.
    monkeypatch.setattr(splits, "_shipped_class_parts", lambda _: None)
    assert names(novel_split(whole)) == names(parts)
    assert all(map(len, novel_split(whole.select(np.arange(33))).values()))
