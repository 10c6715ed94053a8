import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image

from mmhoi.apis import HOIInferencer
from mmhoi.checkpoint.files import read_checkpoint, write_checkpoint
from mmhoi.errors import InputError
from tests.model_makers import (
    ANY_BOX,
    SMALL_THREE_BRANCH,
    SMALL_VSGAT,
    VOCABULARY,
    make_model,
    save_detector,
)
from tests.video_makers import files_in

PICTURE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


def boxes_of(*labels):
    return [dict(label=label, bbox=[n % 50, 5, n % 50 + 20, 40]) for n, label in enumerate(labels)]


def save_model(path, config, **settings):
    model = make_model(config, instances=ANY_BOX, **settings)
    steps = (
        [dict(type="LoadImage"), dict(type="ResizeLongSide", size=64)]
        if "backbone" in config
        else []
    )
    meta = dict(model=model.inference_config(), pipeline=[*steps, dict(type="PackHOIInputs")])
    write_checkpoint(dict(meta=meta, state_dict=model.state_dict()), path)
    return path


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    detector = save_detector(folder / "d.pth", classes=VOCABULARY.objects)
    return save_model(folder / "m.pth", SMALL_THREE_BRANCH, detector_checkpoint=detector)


@pytest.fixture(scope="module")
def inferencer(checkpoint):
    return HOIInferencer(checkpoint)


@pytest.fixture
def detect(mmhoi, checkpoint):
    Path("my photos/été").mkdir(parents=True)
    cv2.imwrite("a.png", PICTURE)
    return lambda *arguments, **options: mmhoi(
        "detect", "--model", checkpoint, *arguments, **options
    )


def lines_of(folder):
    return [json.loads(line) for line in Path(folder, "predictions.jsonl").read_text().splitlines()]


def test_files_arrays_and_batches_agree(inferencer, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE)
    (one,) = inferencer(tmp_path / "a.png", threshold=0)
    batch = inferencer([PICTURE[:50], PICTURE, tmp_path], threshold=0, batch_size=3)
    assert [result.prediction.file_name for result in batch] == ["array_0", "array_1", "a.png"]
    assert one.triplets() and one.triplets() == sorted(one.triplets(), key=lambda row: -row[3])
    for other in batch[1:]:
        np.testing.assert_allclose(other.prediction.scores, one.prediction.scores, atol=1e-4)
    middle = one.prediction.scores[1]
    assert len(inferencer(PICTURE, threshold=float(middle))[0].triplets()) == 2


def test_two_people_pair_both_ways_and_never_with_themselves(inferencer):
    found = inferencer(PICTURE, boxes=boxes_of("person", "Person"), threshold=0)[0].prediction
    assert set(zip(found.subjects, found.objects, strict=True)) == {(0, 1), (1, 0)}


def test_given_boxes_may_be_of_classes_that_the_model_lacks(inferencer, capsys):
    (result,) = inferencer(PICTURE, boxes=boxes_of("person", "unicorn"), threshold=0)
    assert {thing for _, _, thing, _ in result.triplets()} == {"unicorn"}
    assert "that the model never saw: unicorn" in capsys.readouterr().err


def test_a_large_photograph_with_100_instances_keeps_its_own_pixels(inferencer):
    boxes = boxes_of(*["person"] * 4, *["gear"] * 96)
    boxes[-1]["bbox"] = [5000, 3000, 6010, 3900]
    record = inferencer(np.zeros((4000, 6000, 3), np.uint8), boxes=boxes, threshold=0)[0].to_dict()
    assert record["instances"][-1]["bbox"] == [5000, 3000, 6000, 3900]
    assert len(record["interactions"]) == 4 * 99 * 3


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([dict(label="gear", bbox=[9, 0, 9, 5])], "x1 < x2"),
        ([dict(label="gear", bbox=[81, 0, 85, 5])], "outside the picture"),
        ([dict(label="gear")], "four numbers"),
        (boxes_of(*["gear"] * 501), "the limit is 500"),
        ([[], []], "1 pictures, but boxes for 2"),
    ],
)
def test_wrong_boxes_are_named(inferencer, boxes, message):
    with pytest.raises(InputError, match=message):
        inferencer(PICTURE, boxes=boxes)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["gear"], "found no person"), (["person"], "found one person, and nothing else")],
)
def test_no_interactions_get_a_plain_message(detect, labels, message):
    Path("b.jsonl").write_text(
        json.dumps(dict(file_name="a.png", instances=boxes_of(*labels), interactions=[]))
    )
    assert f"a.png: no interactions: {message}" in detect(
        "a.png", "--out", "o", "--boxes", "b.jsonl"
    )
    assert lines_of("o")[0]["interactions"] == [] and Path("o/a.jpg").exists()


def test_a_corrupt_picture_is_named_and_the_others_are_done(detect):
    for name in ("été/b.JPG", "été/b.png", "$x^$.webp"):
        Image.fromarray(PICTURE).save(f"my photos/{name}")
    Path("my photos/broken.jpg").touch()
    for _ in range(2):  # The second run does not take the first one's drawings for input.
        assert "broken.jpg: not a readable" in detect("my photos", "--out", "my photos/o", status=1)
    names = [line["file_name"] for line in lines_of("my photos/o")]
    assert names == ["$x^$.webp", "été/b.JPG", "été/b.png"]
    assert all(Path(f"my photos/o/{name}.jpg").exists() for name in names)


def test_files_of_one_name_keep_their_own_results(detect):
    cv2.imwrite("my photos/a.png", PICTURE)
    detect("a.png", "my photos/a.png", "--out", "o", "--no-pictures")
    assert [line["file_name"] for line in lines_of("o")] == ["a.png", "my photos/a.png"]
    assert files_in("o") == ["predictions.jsonl"]


def test_an_input_is_never_overwritten(detect):
    cv2.imwrite("b.jpg", PICTURE)
    before = Path("b.jpg").read_bytes()
    assert "b.jpg: is an input" in detect("b.jpg", "--out", ".", status=1)
    assert Path("b.jpg").read_bytes() == before


@pytest.mark.parametrize(
    "spoil",
    [
        lambda meta: meta["model"].update(head=dict(type="os.mkdir", path="ran")),
        lambda meta: meta["model"]["head"].update(_scope_="antigravity"),
        lambda meta: meta["model"]["detector"]["test_cfg"]["rcnn"]["nms"].update(
            type="open('ran', 'w')"
        ),
        lambda meta: meta["model"]["detector"].update(teacher_config="ran.py"),
        lambda meta: meta["pipeline"].append(dict(type="os.mkdir", path="ran")),
    ],
)
def test_code_in_a_checkpoints_config_is_refused(mmhoi, checkpoint, spoil):
    spoiled = read_checkpoint(checkpoint)
    spoil(spoiled["meta"])
    torch.save(spoiled, "bad.pth")
    assert "bad.pth: " in mmhoi("detect", "a.png", "--out", "o", "--model", "bad.pth", status=1)
    assert not Path("ran").exists()


def test_a_checkpoints_imports_and_paths_are_ignored(checkpoint, tmp_path):
    spoiled = read_checkpoint(checkpoint)
    spoiled["meta"]["cfg"] = "raise SystemExit"
    spoiled["meta"]["model"].update(custom_imports=dict(imports=["nope"]), word_vectors="nope.txt")
    torch.save(spoiled, tmp_path / "m.pth")
    assert HOIInferencer(tmp_path / "m.pth").vocabulary == VOCABULARY


def test_a_detectors_checkpoint_or_a_wrong_device_is_an_error(checkpoint):
    with pytest.raises(InputError, match="not a checkpoint of an mmhoi model"):
        HOIInferencer(checkpoint.with_name("d.pth"))
    with pytest.raises(InputError, match="cannot use the device 'cuda:99'"):
        HOIInferencer(checkpoint, "cuda:99")


@pytest.mark.parametrize(
    ("config", "kinds"),
    [
        (SMALL_THREE_BRANCH, ["backbone", "union"]),
        (SMALL_VSGAT, ["semantic_attention", "visual_attention"]),
    ],
)
def test_explain_draws_each_of_the_best_pairs(mmhoi, tmp_path, config, kinds):
    config = {
        **config,
        "head": {k: v for k, v in config["head"].items() if k != "feature_channels"},
    }
    detector = save_detector(tmp_path / "d.pth", classes=VOCABULARY.objects)
    cv2.imwrite("a.png", PICTURE)
    model = save_model("m.pth", config, detector_checkpoint=detector)
    assert "person turn" in mmhoi("explain", model, "a.png", "--out", "o", "--verb", "turn")
    assert files_in("o") == [f"a_{n}_{kind}.jpg" for n in (1, 2) for kind in kinds]


def test_the_default_model_sees_grace_hopper_wear_a_tie(mmhoi, hub):
    output = mmhoi("detect", get_sample_data("grace_hopper.jpg", asfileobj=False), "--out", "o")
    assert "grace_hopper.jpg: person wear tie" in output
    assert lines_of("o")[0]["detector"].startswith("DETR") and Path("o/grace_hopper.jpg").exists()


def test_the_layout_model_leaves_out_no_interaction():
    (result,) = HOIInferencer("layout")(PICTURE, boxes=boxes_of("person", "stop sign"), threshold=0)
    assert {verb for _, verb, _, _ in result.triplets()} == {"hold", "stand_under", "stop_at"}
