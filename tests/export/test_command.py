"""`mmhoi export`, and what `detect` and `classes` make of its folder."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from benchmarks.client import form_body, serve_command
from mmhoi.apis import HOIInferencer, Video
from mmhoi.errors import InputError
from mmhoi.export.check import example_image
from tests.commands import ROOT, run_command
from tests.export_makers import assert_same, everyone_model, model_with, save_model
from tests.servers import is_closed, wait_until

PHRASES = ["Holding a gear", "polish torque wrench", "waving"]
LIGHT_INSTALL = """
import sys
heavy = "torch torchvision mmdet mmcv mmengine transformers onnx huggingface_hub".split()
sys.modules.update(dict.fromkeys(heavy))  # So that importing one fails.
"""
PICTURE = example_image(120, 90)
FOREIGN_BOXES = [
    dict(bbox=[5, 5, 60, 80], label="person"),
    dict(bbox=[40, 30, 70, 60], label="gear"),
    dict(bbox=[50, 20, 90, 50], label="sprocket"),
]


@pytest.fixture(scope="module")
def made(tmp_path_factory, _tiny_siglip):
    """A folder with a vision-language ``model.pth``, and its export with `PHRASES`."""
    folder = tmp_path_factory.mktemp("export")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmhoi.perception.encoders.crops.shared_siglip", lambda _: _tiny_siglip)
        checkpoint = save_model(everyone_model(folder), folder / "model.pth")
        assert run_command("export", checkpoint, "--out", folder / "out", "--find", *PHRASES) == 0
    cv2.imwrite(str(folder / "photo.png"), PICTURE)
    return folder


@pytest.mark.parametrize("find", [None, PHRASES[:1], PHRASES[1:]])
def test_built_in_phrases_get_the_answers_of_pytorch(made, tiny_siglip, find):
    (expected,) = HOIInferencer(made / "model.pth", "cpu")(
        PICTURE, find=find or PHRASES, threshold=0
    )
    (found,) = HOIInferencer(made / "out")(PICTURE, find=find, threshold=0)
    assert set(found.prediction.phrases) == set(find or PHRASES)
    assert [row[:3] for row in found.triplets()] == [row[:3] for row in expected.triplets()]
    np.testing.assert_allclose(found.prediction.scores, expected.prediction.scores, rtol=2e-3)


def test_a_video_gets_the_tracks_of_pytorch(made, tiny_siglip):
    frames = [np.roll(PICTURE, shift, axis=1) for shift in range(3)]
    found, expected = (
        HOIInferencer(made / name, "cpu")(Video(frames), find=PHRASES, threshold=0)
        for name in ("out", "model.pth")
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours.prediction, theirs.prediction)
        assert ours.prediction.tracks.tolist() == theirs.prediction.tracks.tolist()
    assert found[-1].prediction.tracks.max() > 0


def test_given_boxes_may_have_any_class(made, mmhoi, tmp_path):
    line = dict(file_name="photo.png", instances=FOREIGN_BOXES, interactions=[])
    (tmp_path / "boxes.jsonl").write_text(json.dumps(line))
    options = "--model", made / "out", "--boxes", "boxes.jsonl", "--threshold", 0
    mmhoi("detect", made / "photo.png", *options, "--out", "results")
    found = json.loads((tmp_path / "results" / "predictions.jsonl").read_text())
    assert [one["label"] for one in found["instances"]] == ["person", "gear", "sprocket"]
    objects = {one["phrase"]: one["object"] for one in found["interactions"]}
    assert objects == {"Holding a gear": 1, "polish torque wrench": None, "waving": None}


def test_an_export_runs_in_the_light_install(made, tmp_path):
    script = f"""{LIGHT_INSTALL}
from mmhoi.apis import HOIInferencer, Video
from mmhoi.cli import main
from PIL import Image
model, photo, out = {str(made / "out")!r}, {str(made / "photo.png")!r}, {str(tmp_path)!r}
assert main(["detect", photo, "--model", model, "--out", out, "--csv", "--threshold", "0"]) == 0
assert main(["classes", "--model", model]) == 0
assert len(HOIInferencer(model)(Video([Image.open(photo)] * 2), out_dir=out + "/video")) == 2
assert main(["detect", photo, "--out", out]) == 1
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "torque wrench: polish" in done.stdout and "the light install lacks" in done.stderr
    assert "waving" in (tmp_path / "interactions.csv").read_text()


def test_the_light_install_serves_an_export_and_sigterm_lets_a_request_finish(made, capfd):
    script = f"{LIGHT_INSTALL}\nfrom mmhoi.cli import main\nsys.exit(main())"
    photo = (made / "photo.png").read_bytes()
    with serve_command("--model", made / "out", program=["-c", script]) as (client, process):
        assert client.request("GET", "/").status == client.request("GET", "/docs").status == 200
        refusal = client.detect(photo, ["turn gear"])
        assert refusal.status == 422 and "'turn gear' is not built" in refusal.json()["detail"]

        def slow_upload():
            body = form_body([("image", photo), ("threshold", 0)])
            yield body[:100]
            client.request("GET", "/health")  # By now it has seen the start.
            process.terminate()
            wait_until(lambda: is_closed(client))
            yield body[100:]

        line = client.request("POST", "/detect", slow_upload()).json()
        assert {one["phrase"] for one in line["interactions"]} == set(PHRASES)
        assert process.wait(60) == 0
    assert '"POST /detect HTTP/1.1" 422' in capfd.readouterr().err


def test_what_an_export_cannot_do_is_refused(made, mmhoi):
    photo, model = made / "photo.png", ("--model", made / "out", "--out", "results")
    assert "'turn gear' is not built" in mmhoi(
        "detect", photo, "--find", "turn gear", *model, status=1
    )
    assert "the device 'tpu'" in mmhoi("detect", photo, "--device", "tpu", *model, status=1)
    assert "cannot be explained" in mmhoi("explain", made / "out", photo, "--out", "why", status=1)
    assert "not a folder" in mmhoi("export", made / "out", "--out", "again", status=1)


def changed(**fields):
    return lambda data: json.dumps(json.loads(data) | fields).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", lambda data: data[:500], "not as mmhoi export writes it"),
        ("model.json", changed(mmhoi_export=3), "has format 3"),
        ("model.json", changed(graphs={"../other": 1}), "not as mmhoi export writes it"),
        ("model.json", changed(text_vectors=[[1.0]]), "do not fit together"),
        ("model.json", changed(text_vectors=[[1e9]]), "Expected `float` <= 65504"),
        ("model.json", changed(picture_steps=[{"type": "Blur"}]), "no step that mmhoi knows"),
        (
            "model.json",
            changed(picture_steps=[{"type": "ResizeLongSide", "size": 2**70}]),
            "no step",
        ),
        ("model.json", changed(selection={"nms_iou": 1e39}), r"selection\.nms_iou"),
        (
            "model.json",
            changed(crops=dict(side=16, channels=768, max_crops=1, min_worth=1e39)),
            "min_worth",
        ),
        ("scorer.onnx", lambda data: data[:-1], "scorer.onnx: is missing, cut off"),
        ("scorer.onnx", lambda data: bytes(len(data)), "scorer.onnx: is damaged"),
    ],
)
def test_a_damaged_export_is_named(made, tmp_path, name, damage, message):
    folder = shutil.copytree(made / "out", tmp_path / "copy")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        HOIInferencer(folder)(PICTURE)


def test_an_export_replaces_only_an_earlier_one(made, mmhoi, tmp_path, tiny_siglip):
    frequency = save_model(model_with(tmp_path, head=dict(type="FrequencyHead")), "frequency.pth")
    out = tmp_path / "out"
    out.mkdir()
    (out / "encoder.onnx").write_text("mine")
    assert "not overwritten" in mmhoi("export", frequency, "--out", out, status=1)
    (out / "encoder.onnx").rename(out / "notes.txt")
    mmhoi("export", made / "model.pth", "--out", out)
    mmhoi("export", frequency, "--out", out)
    left = {path.name for path in out.iterdir() if not path.name.startswith(".mmhoi-")}
    assert left == {"detector.onnx", "scorer.onnx", "model.json", "notes.txt"}


def test_calibrating_makes_a_smaller_model_with_nearly_the_same_scores(made, mmhoi, tiny_siglip):
    options = "--find", *PHRASES, "--calibrate", made / "photo.png"
    assert "In int8 it finds" in mmhoi("export", made / "model.pth", "--out", "small", *options)
    small, full = HOIInferencer("small"), HOIInferencer(made / "out")
    for graph in ("detector", "encoder"):
        assert (
            small.predictor.backend.manifest.graphs[graph]
            < 0.9 * full.predictor.backend.manifest.graphs[graph]
        )
    found, expected = (one(PICTURE, boxes=FOREIGN_BOXES, threshold=0)[0] for one in (small, full))
    logits = [torch.tensor(one.prediction.scores).logit() for one in (found, expected)]
    assert 0 < (logits[0] - logits[1]).abs().max() < 0.2


def test_calibrating_needs_pictures(made, mmhoi):
    assert "missing" in mmhoi("export", "default", "--out", "a", "--calibrate", "missing", status=1)


def test_the_light_install_names_only_what_the_full_one_has():
    lines = (ROOT / "requirements-light.txt").read_text().splitlines()
    light = [name for line in lines if (name := line.partition("#")[0].strip())]
    assert light and all(f'"{name}"' in (ROOT / "pyproject.toml").read_text() for name in light)
