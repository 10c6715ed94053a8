"""Small models to export."""

from dataclasses import replace

import numpy as np
import torch

from mmhoi.inference.loading import load_checkpoint
from mmhoi.perception.detectors.building import build_detector
from mmhoi.structures.vocabulary import NO_OBJECT
from tests.model_makers import VOCABULARY, make_model, save_detector, small_detector

# "watch" also occurs without an object, so that one box makes a pair and no edge.
CLASSES = replace(
    VOCABULARY,
    combinations=(*VOCABULARY.combinations, (2, NO_OBJECT)),
    train_counts=(*VOCABULARY.train_counts, 2),
)
FEW_BOXES = dict(subject_threshold=0, object_threshold=0, max_per_class=3)


def two_level_faster_rcnn():
    config = small_detector()
    config["neck"]["num_outs"] = 3
    config["rpn_head"]["anchor_generator"]["strides"] = [8, 16, 32]
    extractor = config["roi_head"]["bbox_roi_extractor"]
    extractor.update(featmap_strides=[8, 16], finest_scale=16)
    extractor["roi_layer"]["sampling_ratio"] = 0
    return config


def model_with(folder, detector=None, /, **config):
    """Return a model with a detector. Weights that start as zeros are made to count."""
    weights = save_detector(folder / "detector.pth", detector, CLASSES.objects)
    model = make_model(config, CLASSES, detector_checkpoint=weights, instances=FEW_BOXES)
    for weight in model.network.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.2)
    return model.eval()


def language_model(folder, **encoder):
    """It needs the fixture `tiny_siglip`."""
    encoder = dict(type="CropEncoder", model="hf://tiny/siglip", min_worth=0, **encoder)
    head = dict(type="LanguageHead", channels=16)
    if encoder.get("views"):
        head["fusion"] = dict(runner_up=0.7, gap=0.5, overlap=3)
    return model_with(folder, encoder=encoder, head=head, valid_only=True, box_score_power=0)


def everyone_model(folder):
    """Return one that looks at each subject, as the default model does."""
    return language_model(folder, max_crops=None, views=True)


def layout_model(folder):
    """Return the shipped one, with a small detector."""
    model, detector = load_checkpoint("layout", "cpu"), small_detector()
    weights = save_detector(folder / "detector.pth", detector, model.vocabulary.objects)
    model.detector, _ = build_detector(None, str(weights))
    return model


def assert_same(found, expected):
    for name in ("labels", "subjects", "objects", "verbs", "phrases"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
    np.testing.assert_allclose(found.box_scores, expected.box_scores, atol=1e-5)
    np.testing.assert_allclose(found.scores, expected.scores, rtol=3e-3, atol=1e-9)


def save_model(model, path):
    meta = dict(model=model.inference_config(), pipeline=model.pipeline)
    torch.save(dict(meta=meta, state_dict=model.state_dict()), path)
    return path
