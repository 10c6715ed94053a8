"""What each release stored still opens, and gives the answers that the release gave."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data

from mmhoi.apis import Archive, HOIInferencer
from tests.answers import (
    DATA,
    assert_same_answer,
    assert_same_answers,
    coloured_blocks,
    read_lines,
    scores_by_interaction,
)

FORMAT_1 = DATA / "format1"
INDEX_1 = DATA / "index_format1"
RELEASE_2 = DATA / "release_0.2.0"
ANSWERS = {line["file_name"]: line for line in read_lines(FORMAT_1 / "answers.jsonl")}
WITHOUT_DETECTOR = ("three_branch", "vsgat")
PHOTOGRAPH = get_sample_data("grace_hopper.jpg", asfileobj=False)
BOXES = [
    dict(label="person", bbox=[5, 5, 40, 55]),
    dict(label="gear", bbox=[30, 20, 50, 40]),
    dict(label="torque wrench", bbox=[50, 10, 75, 50]),
    dict(label="person", bbox=[45, 2, 78, 58]),
]
RUN = dict(boxes=[BOXES, [BOXES] * 8], threshold=0.0, csv=True)


@pytest.mark.parametrize("name", sorted(ANSWERS.keys() - WITHOUT_DETECTOR))
def test_a_checkpoint_with_a_detector(name):
    (result,) = HOIInferencer(FORMAT_1 / f"{name}.pth", "cpu")(coloured_blocks(), threshold=0)
    assert_same_answer(result.to_dict(), ANSWERS[name])


@pytest.mark.parametrize("name", WITHOUT_DETECTOR)
def test_a_checkpoint_with_given_boxes(name):
    labels = ("person", "kite", "person")
    boxes = [dict(label=label, bbox=[n, 5, n + 20, 40]) for n, label in enumerate(labels)]
    ramp = np.add.outer(np.arange(60), np.arange(240)).astype(np.uint8).reshape(60, 80, 3)
    (result,) = HOIInferencer(FORMAT_1 / f"{name}.pth", "cpu")(ramp, boxes=boxes, threshold=0)
    assert_same_answer(result.to_dict(), ANSWERS[name])


def test_the_default_model_finds_what_it_found(hub):
    (result,) = HOIInferencer(device="cpu", precision="float32")(PHOTOGRAPH)
    (stored,) = read_lines(RELEASE_2 / "default.jsonl")
    sure = {key for key, score in scores_by_interaction(stored).items() if score >= 0.3}
    assert scores_by_interaction(result.to_dict()).keys() == sure


def test_a_checkpoint_trained_from_the_default_model(hub):
    results = HOIInferencer(RELEASE_2 / "from_default.pth", "cpu")(PHOTOGRAPH, threshold=0)
    assert_same_answers(results, RELEASE_2 / "from_default.jsonl")


def test_such_a_checkpoint_now_judges_everyone(hub):
    perception = HOIInferencer(RELEASE_2 / "from_default.pth", "cpu").model.perception
    assert perception.crops.limits.max_crops is None and perception.selection.max_per_class > 100


def test_an_exported_folder():
    inferencer, image = HOIInferencer(RELEASE_2 / "export", "cpu"), coloured_blocks()
    results = [
        *inferencer(image, threshold=0),
        *inferencer(image, boxes=BOXES, threshold=0),
        *inferencer(image, boxes=BOXES, find="waving", threshold=0),
    ]
    for result, stored in zip(results, read_lines(RELEASE_2 / "export.jsonl"), strict=True):
        # The release also scored the pairs that it had not looked at.
        looked_at = {key[::2] for key in scores_by_interaction(result.to_dict())}
        links = [x for x in stored["interactions"] if (x["subject"], x["object"]) in looked_at]
        assert len(links) >= 0.75 * len(stored["interactions"])
        assert_same_answer(result.to_dict(), {**stored, "interactions": links})


def assert_as_the_whole_run(results):
    """The release took a jolt of the camera for a cut, and so began four new tracks there."""
    for result, line in zip(results, read_lines(RELEASE_2 / "whole_run.jsonl"), strict=True):
        if result.frame is not None and result.frame >= 4:
            for instance in line["instances"]:
                instance["track"] -= 4
        assert_same_answer(result.to_dict(), line)


def test_a_stopped_run_goes_on(tmp_path, monkeypatch, capsys):
    # A model is known by its path and its times, which a checkout does not keep.
    monkeypatch.setattr("mmhoi.apis.inferencer.model_stamp", lambda _: "stored")
    out = shutil.copytree(RELEASE_2 / "stopped_run", tmp_path / "out")
    results = HOIInferencer(RELEASE_2 / "export", "cpu")(RELEASE_2 / "inputs", out_dir=out, **RUN)
    assert "Going on from the 4 finished lines" in capsys.readouterr().err
    assert_as_the_whole_run(results)
    assert_same_answers(results, out / "predictions.jsonl")
    assert not Path(out, "predictions.partial.jsonl").exists()


def test_a_stopped_run_of_another_model_is_kept(tmp_path):
    out = shutil.copytree(RELEASE_2 / "stopped_run", tmp_path / "out")
    results = HOIInferencer(RELEASE_2 / "export", "cpu")(RELEASE_2 / "inputs", out_dir=out, **RUN)
    assert_as_the_whole_run(results)
    stopped = (RELEASE_2 / "stopped_run/predictions.partial.jsonl").read_bytes()
    assert Path(out, "predictions.partial.jsonl.~1~").read_bytes() == stopped


def test_an_index(tiny_siglip, tmp_path):
    """It is the default model's, of Matplotlib's photograph of Grace Hopper and a video of that."""
    archive = Archive(shutil.copytree(INDEX_1 / "index", tmp_path / "index"), device="cpu")
    hits = archive.search("wearing a tie")
    assert_same_answers(hits, INDEX_1 / "hits.jsonl")
    assert {hit.time: hit.is_in_place for hit in hits} == {None: False, 0: False}
    assert next(hit for hit in hits if hit.time == 0).pixels().shape == (300, 256, 3)
