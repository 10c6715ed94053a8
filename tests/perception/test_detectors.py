from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from safetensors.torch import load_file

from mmhoi import detector_config
from mmhoi.checkpoint.hub import hub_file
from mmhoi.errors import InputError
from mmhoi.io.images import read_image
from mmhoi.models.checkpoint import model_from_checkpoint
from mmhoi.perception.detectors.building import (
    DETR_CONFIG,
    DETR_WEIGHTS,
    PinnedDetector,
    build_detector,
    default_detector,
    mmdet_model_of,
)
from mmhoi.perception.detectors.weights import read_detector_weights
from mmhoi.perception.selection import InstanceSelection
from mmhoi.structures.instances import Instances
from tests.model_makers import (
    ANY_BOX,
    SMALL_THREE_BRANCH,
    make_model,
    predictor_of,
    save_detector,
    small_detector,
)

CLASSES = ("cat", "Torque_Wrench", "person", "gear")
PICTURES = [
    np.random.default_rng(n).integers(0, 256, (60 + 9 * n, 80, 3), np.uint8) for n in (0, 1, 0)
]
VSGAT = dict(head=dict(type="VSGATHead", channels=8), word_channels=4, instances=ANY_BOX)


@pytest.mark.parametrize(
    ("kind", "width"), [("faster_rcnn", 128), ("detr", 256), ("retinanet", 40)]
)
def test_any_detector_gives_boxes_and_a_feature_for_each(tmp_path, kind, width):
    path = save_detector(tmp_path / "d.pth", small_detector(kind), CLASSES)
    model = make_model(VSGAT, detector_checkpoint=path).train()
    assert not model.detector.model.training
    assert not any(weight.requires_grad for weight in model.detector.parameters())

    together = model.perception(PICTURES)
    (alone,) = model.perception(PICTURES[2:])
    assert len(alone.boxes) and alone.features["box"].shape == (len(alone.boxes), width)
    assert (alone.boxes[:, 2:] <= (80.01, 60.01)).all()
    np.testing.assert_allclose(together[2].features["box"], alone.features["box"], atol=1e-3)

    given = [Instances.from_boxes(alone.boxes[:n], alone.labels[:n]) for n in (99, 0)]
    described, nothing = model.perception(PICTURES[::2], given)
    np.testing.assert_allclose(described.features["box"], alone.features["box"], atol=1e-3)
    assert nothing.features["box"].shape == (0, width)


def test_classes_are_joined_by_name(tmp_path):
    model = make_model(
        VSGAT, detector_checkpoint=save_detector(tmp_path / "d.pth", classes=CLASSES)
    )
    (raw,), (own,) = model.detector(PICTURES[:1]), model.perception(PICTURES[:1])
    theirs = [raw.instances.labels[raw.instances.scores == score][0] for score in own.scores]
    assert dict(zip(theirs, own.labels, strict=True)) == {1: 2, 2: 0, 3: 1}


def test_a_detector_that_lacks_a_class_is_an_error_that_names_it(tmp_path):
    path = save_detector(tmp_path / "d.pth", classes=("person", "gear"))
    model = make_model(VSGAT, detector_checkpoint=path)
    with pytest.raises(InputError, match="lacks the annotated class 'torque wrench'"):
        model.perception(PICTURES)


def test_a_detector_never_has_random_weights(tmp_path):
    path = save_detector(tmp_path / "d.pth", small_detector("retinanet"))
    for checkpoint, message in (
        (None, "no weights"),
        ("typo.pth", "no such"),
        (path, "do not fit"),
    ):
        with pytest.raises(InputError, match=message):
            make_model(VSGAT, detector=small_detector(), detector_checkpoint=checkpoint)


def test_the_backbone_is_a_trainable_copy_up_to_its_stride(tmp_path):
    path = save_detector(tmp_path / "d.pth")
    model = make_model(SMALL_THREE_BRANCH, detector_checkpoint=path, backbone=dict(stride=8))
    model.init_weights()
    copy, original = model.train().network.backbone.body, model.detector.model.backbone
    assert copy.conv1.weight.equal(original.conv1.weight) and copy.conv1.weight.requires_grad
    assert copy.conv1.weight.equal(
        read_detector_weights(str(path)).tensors["backbone.conv1.weight"]
    )
    assert not (copy.norm1.training or copy.norm1.weight.requires_grad or hasattr(copy, "layer3"))


def test_thresholds_nms_and_caps():
    rows = [  # label, score, x
        *[(0, 0.9, 0), (0, 0.85, 1), (0, 0.7, 20)],
        *[(1, 0.4, 0), (1, 0.5, 20), (1, 0.6, 40), (2, 0.2, 0), (-1, 0.99, 0)],
    ]
    labels, scores, x = map(np.array, zip(*rows, strict=True))
    found = Instances.from_boxes(np.stack([x, 0 * x, x + 10, 0 * x + 10], 1), labels, scores)
    kept = InstanceSelection(max_per_class=2)(found, subjects=(0,))
    assert kept.scores.tolist() == pytest.approx([0.9, 0.6, 0.5])
    tracked = replace(found, tracks=np.array([-1, 4, 5, -1, -1, -1, -1, 6]))
    assert InstanceSelection()(tracked, subjects=(0,)).tracks.tolist() == [-1, 4, 5, -1, -1, -1]


def test_a_given_box_of_a_class_that_the_model_lacks_is_scored_too(tmp_path):
    path = save_detector(tmp_path / "d.pth", classes=CLASSES)
    model = make_model(VSGAT, detector_checkpoint=path).eval()
    given = Instances.from_boxes(np.array([[0, 0, 9, 9], [5, 5, 20, 20]]), np.array([0, 7]))
    (found,) = predictor_of(model)(PICTURES[:1], given=[given])
    assert found.labels.tolist() == [0, 7] and found.objects.tolist() == [1, 1, 1]


def test_a_pinned_detector_stays_out_of_the_checkpoint_and_loads_on_first_use():
    model = make_model(
        dict(head=dict(type="GeometryHead")),
        detector=detector_config(DETR_CONFIG),
        detector_checkpoint=DETR_WEIGHTS,
    )
    meta = dict(model=model.inference_config(), pipeline=model.pipeline)
    checkpoint = dict(meta=meta, state_dict=model.state_dict())
    detector = model_from_checkpoint(checkpoint, "m.pth").detector
    assert not any(key.startswith("detector") for key in checkpoint["state_dict"])
    assert detector.checkpoint == DETR_WEIGHTS and "loaded" not in vars(detector)
    for named in (dict(detector_checkpoint="hf://owner/model"), dict(detector="config.py")):
        spoiled = dict(checkpoint, meta=dict(meta, model=meta["model"] | named))
        with pytest.raises(InputError, match=r"m\.pth: refused"):
            model_from_checkpoint(spoiled, "m.pth")


def test_the_hubs_detr_gives_the_same_boxes_in_mmdetection_and_in_transformers(hub):
    """`transformers` reads the weights on its own, so this also checks our renaming of them."""
    picture = read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))[:512, :512]
    ours = default_detector()
    ours.scale = (512, 512)
    theirs, _ = build_detector(None, DETR_WEIGHTS, ours.scale)
    sure = []
    for detector in (ours, theirs):
        found = detector([picture])[0].instances
        found = found.take(np.argsort(-found.scores)[:2])
        sure.append(([detector.classes[label] for label in found.labels], found.boxes))
    assert sure[0][0] == sure[1][0] == ["person", "tie"]
    np.testing.assert_allclose(sure[0][1], sure[1][1], atol=0.05)


def test_the_original_detr_layout_gives_the_same_weights(hub, tmp_path):
    """The input has the names of the authors' release, spelled out here."""
    on_hub = load_file(hub_file(DETR_WEIGHTS, "model.safetensors"))
    original = {}

    def take(ours, theirs):
        found = {key: on_hub[key] for key in on_hub if key.startswith(theirs)}
        original.update({ours + key.removeprefix(theirs): found[key] for key in found})

    take("backbone.0.body.", "model.backbone.conv_encoder.model.")
    take("input_proj.", "model.input_projection.")
    take("query_embed.", "model.query_position_embeddings.")
    take("transformer.decoder.norm.", "model.decoder.layernorm.")
    take("class_embed.", "class_labels_classifier.")
    take("bbox_embed.", "bbox_predictor.")
    for half, attentions in (("encoder", 1), ("decoder", 2)):
        for layer in range(6):
            ours, theirs = (f"{top}.{half}.layers.{layer}." for top in ("transformer", "model"))
            names = [("self_attn", "self_attn"), ("multihead_attn", "encoder_attn")][:attentions]
            for norm, (own, other) in enumerate(names, 1):
                take(f"{ours}{own}.out_proj.", f"{theirs}{other}.out_proj.")
                take(f"{ours}norm{norm}.", f"{theirs}{other}_layer_norm.")
                for kind in ("weight", "bias"):
                    parts = [on_hub[f"{theirs}{other}.{part}_proj.{kind}"] for part in "qkv"]
                    original[f"{ours}{own}.in_proj_{kind}"] = torch.cat(parts)
            take(f"{ours}norm{attentions + 1}.", f"{theirs}final_layer_norm.")
            take(f"{ours}linear1.", f"{theirs}fc1.")
            take(f"{ours}linear2.", f"{theirs}fc2.")
    torch.save({"model": original}, tmp_path / "detr-r50.pth")
    local, remote = map(read_detector_weights, (str(tmp_path / "detr-r50.pth"), DETR_WEIGHTS))
    torch.testing.assert_close(local.tensors, remote.tensors, rtol=0, atol=0)
    assert (local.classes[11], local.classes[79]) == ("stop sign", "toothbrush")


def test_a_pinned_detector_runs_folded_and_lends_its_layers_as_published(tmp_path):
    saved = torch.load(save_detector(tmp_path / "detector.pth", small_detector("detr")))
    for name, weight in saved["state_dict"].items():
        if ".bn" in name and weight.is_floating_point():
            weight.uniform_(0.5, 1.5)
    torch.save(saved, tmp_path / "detector.pth")
    pinned = PinnedDetector(str(tmp_path / "detector.pth"))
    picture = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    (fast,), (plain,) = pinned([picture]), pinned.as_published()([picture])
    np.testing.assert_allclose(fast.instances.scores, plain.instances.scores, atol=1e-5)
    assert "bn1.weight" not in pinned.loaded.model.backbone.state_dict()
    assert "bn1.weight" in mmdet_model_of(pinned).backbone.state_dict()
