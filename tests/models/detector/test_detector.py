import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from safetensors.torch import load_file

from mmhoi import detector_config
from mmhoi.apis.inferencer import DEFAULT_DETECTOR
from mmhoi.errors import InputError
from mmhoi.models.detector import detr_weights
from mmhoi.models.detector.frozen_detector import FrozenDetector
from mmhoi.models.detector.selection import InstanceSelection
from mmhoi.models.detector.weights import read_detector_weights
from mmhoi.models.hub import hub_file
from mmhoi.structures.images import read_image
from mmhoi.structures.instances import Instances
from tests.model_makers import (
    ANY_BOX,
    SMALL_THREE_BRANCH,
    make_model,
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

    together = model.finder.detect(model.detector, PICTURES)
    (alone,) = model.finder.detect(model.detector, PICTURES[2:])
    assert len(alone.boxes) and alone.features.shape == (len(alone.boxes), width)
    assert (alone.boxes[:, 2:] <= (80.01, 60.01)).all()
    np.testing.assert_allclose(together[2].features, alone.features, atol=1e-3)

    given = [Instances.from_boxes(alone.boxes[:n], alone.labels[:n]) for n in (99, 0)]
    described, nothing = model.finder.describe(model.detector, PICTURES[::2], given)
    np.testing.assert_allclose(described.features, alone.features, atol=1e-3)
    assert nothing.features.shape == (0, width)


def test_classes_are_joined_by_name(tmp_path):
    model = make_model(
        VSGAT, detector_checkpoint=save_detector(tmp_path / "d.pth", classes=CLASSES)
    )
    (raw,), (own,) = model.detector(PICTURES[:1]), model.finder.detect(model.detector, PICTURES[:1])
    theirs = [raw.instances.labels[raw.instances.scores == score][0] for score in own.scores]
    assert dict(zip(theirs, own.labels, strict=True)) == {1: 2, 2: 0, 3: 1}


def test_a_detector_that_lacks_a_class_is_an_error_that_names_it(tmp_path):
    path = save_detector(tmp_path / "d.pth", classes=("person", "gear"))
    model = make_model(VSGAT, detector_checkpoint=path)
    with pytest.raises(InputError, match="lacks the annotated class 'torque wrench'"):
        model.finder.detect(model.detector, PICTURES)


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


def test_the_hubs_detr_finds_a_person_and_a_tie(hub):
    detector = FrozenDetector.from_checkpoint(
        DEFAULT_DETECTOR[0], detector_config(DEFAULT_DETECTOR[1])
    )
    found = detector([read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))])[
        0
    ].instances
    assert {detector.classes[n] for n in found.labels[found.scores > 0.5]} == {"person", "tie"}


def test_the_original_detr_layout_gives_the_same_weights(hub, tmp_path):
    weights = load_file(hub_file(DEFAULT_DETECTOR[0], "model.safetensors"))
    original = detr_weights._join_projections(
        detr_weights._rename(weights, detr_weights.HUB_TO_ORIGINAL)
    )
    assert {
        "backbone.0.body.layer1.0.conv1.weight",
        "transformer.encoder.layers.0.self_attn.in_proj_weight",
        "transformer.decoder.layers.5.multihead_attn.out_proj.bias",
        "transformer.decoder.layers.5.norm3.weight",
        "transformer.decoder.norm.bias",
        "bbox_embed.layers.2.weight",
        "query_embed.weight",
    } <= set(original)
    torch.save({"model": original}, tmp_path / "detr-r50.pth")
    local, remote = map(
        read_detector_weights, (str(tmp_path / "detr-r50.pth"), DEFAULT_DETECTOR[0])
    )
    torch.testing.assert_close(local.tensors, remote.tensors, rtol=0, atol=0)
    assert (local.classes[11], local.classes[79]) == ("stop sign", "toothbrush")
