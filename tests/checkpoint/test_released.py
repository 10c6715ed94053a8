"""UPT's and PViC's files, and the parity of our results with those of their authors' code."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from PIL import Image

from mmhoi import config_path
from mmhoi.apis import HOIInferencer
from mmhoi.apis.checkpoints import read_vocabulary
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.errors import InputError
from mmhoi.export import export_model
from mmhoi.inference.loading import load_checkpoint, load_predictor
from mmhoi.io.images import read_image
from mmhoi.perception.detectors.building import build_detector
from mmhoi.structures.names import join_names, name_key
from tests.model_makers import predictor_of
from tests.released_makers import original_detr_weights, released_file, twin_of

CASES = ["upt-r50-hicodet", "upt-r50-vcoco", "pvic-detr-r50-hicodet", "pvic-detr-r50-vcoco"]


@pytest.fixture(scope="module")
def upt_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "upt.pt"
    torch.save(released_file(twin_of("UPTHead", 24)), path)
    return path


def read(checkpoint, monkeypatch):
    """Read a checkpoint without the wait for 200 MB to be written."""
    monkeypatch.setattr(torch, "load", lambda *_, **__: checkpoint)
    return read_checkpoint(__file__)


def test_a_file_detects_as_it_is_and_tells_its_classes(mmhoi, upt_file):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 60), np.uint8)
    Image.fromarray(pixels).save("grey.png")
    mmhoi("detect", "grey.png", "--model", upt_file, "--out", "o", "--threshold", 0)
    record = json.loads(Path("o/predictions.jsonl").read_text())
    vocabulary = read_vocabulary(upt_file)
    assert len(vocabulary.verbs) == 24 and len(vocabulary.combinations) == 236
    assert record["interactions"]
    assert {one["verb"] for one in record["interactions"]} <= set(vocabulary.verbs)


@pytest.mark.parametrize(("head", "name"), [("UPTHead", "upt"), ("PViCHead", "pvic")])
def test_a_file_has_the_settings_of_its_config(monkeypatch, head, name):
    stored = read(released_file(twin_of(head, 117)), monkeypatch)["meta"]["model"]
    config = Config.fromfile(config_path(f"_base_/models/{name}.py")).to_dict()["model"]
    assert config.pop("detector") == {"nms_iou": 0.5, **stored["detector"]}
    assert all(stored[key] == config[key] for key in config.keys() - {"_scope_", "type"})


def test_both_names_of_the_pyramids_layers_are_read(monkeypatch):
    checkpoint = released_file(twin_of("PViCHead", 117))
    new = read(checkpoint, monkeypatch)["state_dict"]
    weights = checkpoint["model_state_dict"]
    old_names = {key.replace("_blocks.0.0.", "_blocks.0."): one for key, one in weights.items()}
    old = read({"model_state_dict": old_names}, monkeypatch)["state_dict"]
    assert old_names.keys() != weights.keys() and old.keys() == new.keys()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (
            "detector.backbone.0.body.layer3.6.conv1.weight",
            torch.ones(1),
            "not DETR with ResNet-50",
        ),
        ("detector.input_proj.weight", None, "not DETR with ResNet-50"),
        ("interaction_head.box_pair_predictor.weight", torch.ones(5, 1024), "neither HICO-DET"),
        ("interaction_head.box_pair_predictor.weight", "text", "neither HICO-DET"),
        ("interaction_head.mbf.fc_2.7.bias", None, "do not fit UPT"),
        ("interaction_head.mbf.fc_2.7.bias", torch.ones(3), "do not fit UPT"),
        (5, torch.ones(3), "do not fit UPT"),
    ],
)
def test_other_variants_and_damage_are_named(monkeypatch, key, value, message):
    weights = released_file(twin_of("UPTHead", 117))["model_state_dict"] | {key: value}
    weights = {key: weight for key, weight in weights.items() if weight is not None}
    with pytest.raises(InputError, match=message):
        read({"model_state_dict": weights}, monkeypatch)


def test_a_file_that_would_run_code_is_refused(tmp_path):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    weights = {"binary_classifier.weight": torch.ones(117, 384)}
    torch.save(dict(model_state_dict=weights, performance=Opens()), tmp_path / "pvic.pth")
    with pytest.raises(InputError, match="refused, as it would run"):
        HOIInferencer(tmp_path / "pvic.pth")
    assert not (tmp_path / "opened").exists()


def test_a_detector_alone_loads_from_model_state_dict(tmp_path):
    weights = original_detr_weights()
    torch.save(dict(model_state_dict=weights, epoch=3), tmp_path / "detr.pth")
    detector, _ = build_detector(dict(type="OriginalDETR"), str(tmp_path / "detr.pth"))
    assert torch.equal(detector.model.bbox_head.fc_cls.weight, weights["class_embed.weight"])


@pytest.fixture
def parity(real_data, hub):
    folder = real_data.parent / "cases" / "upt-pvic"
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing")
    return folder


def assert_as_expected(found, vocabulary, picture, verbs_of_class):
    gaps = np.abs(np.array(picture["boxes"])[:, None] - found.boxes).max(axis=2)
    rows = gaps.argmin(axis=1)
    assert sorted(rows) == list(range(len(found.boxes))) and gaps.min(axis=1).max() < 0.01
    assert (
        found.labels[rows].tolist() == join_names(picture["classes"], vocabulary.objects).tolist()
    )
    np.testing.assert_allclose(found.box_scores[rows], picture["box_scores"], atol=1e-4)
    expected = {
        (rows[subject], rows[obj], name_key(verb)): score
        for subject, obj, scores in picture["pairs"]
        for verb, score in zip(verbs_of_class[picture["classes"][obj]], scores, strict=True)
    }
    verbs = [name_key(vocabulary.verbs[verb]) for verb in found.verbs]
    triplets = zip(found.subjects, found.objects, verbs, strict=True)
    assert dict(zip(triplets, found.scores, strict=True)) == pytest.approx(expected, 1e-3, 0)


@pytest.mark.parametrize("name", CASES)
def test_pytorch_and_the_export_give_the_authors_results(parity, real_data, tmp_path, name):
    expected = json.loads((parity / "expected" / f"{name}-seed1.json").read_text())
    maker = runpy.run_path(parity / "make_checkpoint.py")
    layout = json.loads((parity / "layouts" / expected["layout"]).read_text())
    checkpoint = maker["make_checkpoint"](layout, expected["seed"])
    assert maker["digest"](checkpoint["model_state_dict"]) == expected["weights_sha256"]
    torch.save(checkpoint, tmp_path / "released.pt")
    model = load_checkpoint(tmp_path / "released.pt", "cpu")

    classes = json.loads((parity / "layouts" / f"classes-{name.split('-')[-1]}.json").read_text())
    assert {tuple(map(name_key, names)) for names in model.vocabulary.combination_names()} == {
        (name_key(classes["verbs"][verb]), name_key(obj))
        for obj, verbs in zip(classes["objects"], classes["verbs_of_object"], strict=True)
        for verb in verbs
    }
    export_model(model, tmp_path / "exported")
    folder = real_data / "vcoco-photos" / "images"
    images = [read_image(folder / picture["file_name"]) for picture in expected["pictures"]]
    for predictor in (predictor_of(model), load_predictor(tmp_path / "exported", "cpu")):
        for found, picture in zip(predictor(images), expected["pictures"], strict=True):
            assert_as_expected(found, model.vocabulary, picture, expected["verbs_of_class"])
