import itertools
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from torchvision.ops import box_convert, generalized_box_iou

from mmhoi import config_path
from mmhoi.apis import HOIInferencer, init_model
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.errors import InputError
from mmhoi.export.check import example_image
from mmhoi.formats.predictions import read_predictions
from mmhoi.models import QPIC
from mmhoi.models.one_stage import interactions_among
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.predictions import ImagePrediction
from tests.commands import run_command, run_ranks
from tests.model_makers import (
    VOCABULARY,
    collate,
    make_item,
    save_detector,
    small_run,
    weights_of,
)

DETR = Config.fromfile(config_path("scenes/qpic.py")).to_dict()["model"]["detr"]
DETR["bbox_head"]["loss_cls"] = dict(type="CrossEntropyLoss")
ACTS_ALONE = replace(
    VOCABULARY, combinations=(*VOCABULARY.combinations, (2, -1)), train_counts=None
)


def make_qpic(vocabulary=VOCABULARY, **settings):
    torch.manual_seed(0)
    model = QPIC(vocabulary, {**DETR, "num_queries": 6}, **settings)
    model.init_weights()
    return model


def run(model, items, mode):
    return model(**model.data_preprocessor(collate(*items)), mode=mode)


def true_pairs(sample, no_object):
    """Return each pair's one or two relative boxes, its class and its verbs."""
    corners = torch.tensor(sample.instances.bboxes / (sample.img_shape[::-1] * 2)).float()
    boxes = box_convert(corners, "xyxy", "cxcywh")
    return [
        (
            boxes[[subject, obj] if obj >= 0 else [subject]],
            sample.instances.labels[obj] if obj >= 0 else no_object,
            torch.tensor(verbs).float(),
        )
        for (subject, obj), verbs in zip(sample.pairs.indices, sample.pairs.positive, strict=True)
        if verbs.any()
    ]


def box_errors(boxes, true):
    corners = (box_convert(one, "cxcywh", "xyxy") for one in (boxes[: len(true)], true))
    return (boxes[: len(true)] - true).abs().sum(dim=1), generalized_box_iou(*corners).diag()


def slow_layer_loss(pairs, truth):
    """The paper's matching and losses for one layer, with every assignment tried."""
    sums = dict.fromkeys(("class", "weight", "verb", "positives"), 0)
    l1s, gious = ([], []), ([], [])
    for boxes, classes, verbs, own in zip(*pairs, truth, strict=True):
        scores = verbs.sigmoid()
        costs = torch.zeros(len(boxes), len(own))
        for query, (index, (true, label, on)) in itertools.product(
            range(len(boxes)), enumerate(own)
        ):
            l1, giou = box_errors(boxes[query], true)
            agreement = scores[query] @ on / on.sum()
            agreement += (1 - scores[query]) @ (1 - on) / (1 - on).sum().clamp(min=1)
            probability = classes[query].softmax(dim=0)[label]
            costs[query, index] = 2.5 * l1.max() - giou.min() - probability - agreement / 2
        choices = itertools.permutations(range(len(boxes)), len(own))
        best = min(choices, key=lambda rows, costs=costs: costs[list(rows)].trace())
        for query in range(len(boxes)):
            weight, label, on = 0.1, -1, torch.zeros_like(scores[query])
            if query in best:
                weight, (true, label, on) = 1, own[best.index(query)]
                for side, (l1, giou) in enumerate(
                    zip(*box_errors(boxes[query], true), strict=True)
                ):
                    l1s[side].append(l1)
                    gious[side].append(1 - giou)
            right = torch.where(on > 0, scores[query], 1 - scores[query])
            sums["verb"] -= ((1 - right) ** 2 * right.log()).sum()
            sums["class"] -= weight * classes[query].log_softmax(dim=0)[label]
            sums["weight"] += weight
            sums["positives"] += on.sum()
    return {
        "loss_class": sums["class"] / sums["weight"],
        "loss_verb": sums["verb"] / sums["positives"],
        "loss_l1": 2.5 * sum(torch.stack(side).mean() for side in l1s),
        "loss_giou": sum(torch.stack(side).mean() for side in gious),
    }


@torch.no_grad()
@pytest.mark.parametrize("vocabulary", [VOCABULARY, ACTS_ALONE])
def test_the_losses_are_those_of_a_slow_twin(vocabulary):
    model = make_qpic(vocabulary)
    items = [
        make_item(labels, seed, shape, vocabulary=vocabulary)
        for seed, (labels, shape) in enumerate(
            [([0, 1, 2], (48, 64)), ([], (40, 40)), ([0, 0], (64, 48)), ([0, 2], (56, 56))]
        )
    ]
    truth = [true_pairs(item["data_samples"], len(vocabulary.objects)) for item in items]
    assert any(len(boxes) == 1 for own in truth for boxes, *_ in own) == (vocabulary is ACTS_ALONE)
    layers = [slow_layer_loss(one, truth) for one in zip(*run(model, items, "tensor"), strict=True)]
    expected = {name: sum(layer[name] for layer in layers) for name in layers[0]}
    torch.testing.assert_close(run(model, items, "loss"), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("labels", [[], [0] * 6])
def test_with_no_pairs_or_more_than_queries_every_weight_gets_a_gradient(labels):
    model = make_qpic()
    sum(run(model, [make_item(labels)], "loss").values()).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_an_ignored_verb_is_not_trained():
    model = make_qpic()
    item = make_item([0, 1])
    item["data_samples"].pairs.positive = np.array([[True, False, False]])
    plain = run(model, [item], "loss")["loss_verb"]
    item["data_samples"].pairs.ignored = np.array([[False, True, True]])
    assert run(model, [item], "loss")["loss_verb"] < plain


@torch.no_grad()
def test_a_prediction_holds_the_best_valid_interactions_in_the_original_pixels():
    model = make_qpic(ACTS_ALONE, max_per_image=5).eval()
    item = make_item([])
    item["data_samples"].set_metainfo(dict(ori_shape=(480, 640)))
    pairs = run(model, [item], "tensor")
    labels = [1, 3, 2, 0, 1, 2]  # The second query's subject acts alone.
    pairs.class_logits[-1, 0, range(6), labels] = torch.tensor([9.0, 8, 7, 3, 2, 1]) + 2
    pairs.verb_logits[-1, 0, 1] = 9
    (sample,) = model.predict(pairs, [item["data_samples"]])

    boxes = box_convert(pairs.boxes[-1, 0], "cxcywh", "xyxy").clamp(0, 1).numpy() * ((640, 480) * 2)
    scores = pairs.class_logits[-1, 0].softmax(dim=1)[range(6), labels, None]
    scores = scores * pairs.verb_logits[-1, 0].sigmoid()
    valid = [
        (scores[query, verb].item(), query, verb)
        for query, label in enumerate(labels)
        for verb in range(3)
        if (verb, -1 if label == 3 else label) in ACTS_ALONE.combinations
    ]
    found = sample.prediction
    assert len(found.scores) == 5 and found.objects[0] == -1
    for row, (score, query, verb) in enumerate(sorted(valid, reverse=True)[:5]):
        assert (found.scores[row], found.verbs[row]) == (pytest.approx(score), verb)
        np.testing.assert_allclose(found.boxes[found.subjects[row]], boxes[query, 0], atol=1e-3)
        if row:
            np.testing.assert_allclose(found.boxes[found.objects[row]], boxes[query, 1], atol=1e-3)
            assert found.labels[found.objects[row]] == labels[query]


def test_it_starts_from_a_detr_whose_classes_are_joined_by_name(tmp_path):
    config = {**DETR, "num_queries": 6}
    start = save_detector(tmp_path / "d.pth", config, ("gear", "cat", "dog", "person"), seed=1)
    old = read_checkpoint(start)["state_dict"]
    model = make_qpic(pretrained=start)
    assert model.detr.backbone.conv1.weight.equal(old["backbone.conv1.weight"])
    assert model.detr.bbox_head.fc_cls.weight[[0, 1, 3]].equal(
        old["bbox_head.fc_cls.weight"][[3, 0, 4]]
    )
    boxes = run(model, [make_item([])], "tensor").boxes
    assert boxes[..., 0, :].equal(boxes[..., 1, :])
    assert model.subject_box[2].weight is not model.detr.bbox_head.fc_reg.weight


def test_several_classes_of_subjects_are_refused():
    with pytest.raises(InputError, match=r"one class of subjects.*person, gear"):
        make_qpic(replace(VOCABULARY, subjects=(0, 1)))


def test_two_ranks_resume_exactly_and_equal_one_rank_of_twice_the_batch(mmhoi, tmp_path, on_cpu):
    # Adam would magnify the rounding by which two orders of summing differ.
    sgd = dict(_delete_=True, type="SGD", lr=0.5, momentum=0.9)
    settings = {"optim_wrapper.optimizer": sgd, "param_scheduler": None, "train_cfg.max_iters": 3}
    config = small_run(tmp_path, 13, "scenes/qpic.py", **settings)
    for folder, length in (("stopped", 1), ("stopped", 3), ("straight", 3)):
        options = (
            "--work-dir",
            tmp_path / folder,
            "--cfg-options",
            f"train_cfg.max_iters={length}",
        )
        run_ranks(2, "train", config, "--resume", *options, log=tmp_path / "log")
    assert "Resumed at iteration 1" in (tmp_path / "log").read_text()
    torch.testing.assert_close(weights_of("stopped"), weights_of("straight"), rtol=0, atol=0)
    mmhoi("train", config, "--work-dir", "one", "--cfg-options", "train_dataloader.batch_size=4")
    torch.testing.assert_close(weights_of("one"), weights_of("straight"), rtol=1e-3, atol=1e-4)


def test_the_authors_recipe_trains_in_mixed_precision_and_goes_on_to_other_verbs(mmhoi, tmp_path):
    start = save_detector(tmp_path / "d.pth", DETR, ("kite", "person"))
    model = dict(detr=dict(DETR, _delete_=True), pretrained=str(start))
    settings = {"model": model, "train_cfg.max_iters": 1, "data.subset": None}
    settings |= {"test_evaluator.image_labels": None, "data.instances": "annotated_pairs"}
    for stage in ("train", "test"):
        steps = Config.fromfile(config_path("qpic/qpic_r50_hico.py"))[f"{stage}_dataloader"]
        steps = [dict(one, size=64) if "size" in one else one for one in steps.dataset.pipeline]
        settings[f"{stage}_dataloader"] = dict(num_workers=0, dataset=dict(pipeline=steps))
    config = small_run(tmp_path, 6, "qpic/qpic_r50_hico.py", **settings)
    mmhoi("train", config, "--work-dir", "w", "--amp")
    assert "Instances: found by QPIC" in mmhoi("test", config, "w/last_checkpoint")

    start.unlink()  # A checkpoint stands in for it.
    truth = json.loads(Path("scenes/annotations.json").read_text())
    first, second, third = truth["verbs"][:3]
    first["name"], second["name"], third["name"] = second["name"], first["name"], "juggle"
    Path("scenes/annotations.json").write_text(json.dumps(truth))
    frozen = ("load_from=w/last_checkpoint", "optim_wrapper.optimizer.lr=0")
    mmhoi("train", config, "--work-dir", "new", "--cfg-options", *frozen)
    old, new = (init_model(config, f"{folder}/last_checkpoint") for folder in ("w", "new"))
    for name in (first["name"], second["name"]):
        rows = (one.verb_classifier.weight[one.vocabulary.verbs.index(name)] for one in (old, new))
        assert torch.equal(*rows)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a QPIC that has learned four scenes by heart."""
    folder = tmp_path_factory.mktemp("qpic")
    settings = {"train_cfg": dict(max_epochs=120, max_iters=None, val_interval=120)}
    settings["train_dataloader"] = dict(batch_size=4)
    settings["param_scheduler"] = [dict(type="CosineAnnealingLR", by_epoch=False)]
    steps = [
        dict(type="LoadImage"),
        dict(type="ResizeLongSide", size=48),
        dict(type="PackHOIInputs"),
    ]
    config = small_run(folder, 4, "scenes/qpic.py", **settings, **{"data.pipeline": steps})
    assert run_command("train", config, "--work-dir", folder) == 0
    return folder


def test_it_learns_and_detect_finds_what_the_test_found(mmhoi, trained):
    mmhoi("test", trained / "config.json", trained / "last_checkpoint", "--out", "p.jsonl")
    evaluate = ("evaluate", trained / "scenes/annotations.json", "--metric", "hico", "--json")
    assert json.loads(mmhoi(*evaluate, "p.jsonl"))["hico/full"] > 70
    options = ("--model", trained / "last_checkpoint", "--batch-size", 3, "--threshold", 0.01)
    mmhoi("detect", trained / "scenes", "--out", "o", *options)
    tested, detected = map(read_predictions, ("p.jsonl", "o/predictions.jsonl"))
    for name in tested.file_names:
        whole, merged = tested.image(name), detected.image(name)
        best, row = whole.scores.argmax(), merged.scores.argmax()
        assert merged.scores[row] == pytest.approx(whole.scores[best], abs=1e-4)
        assert detected.verb_names[merged.verbs[row]] == tested.verb_names[whole.verbs[best]]
        boxes = whole.boxes[[whole.subjects[best]]], merged.boxes[[merged.subjects[row]]]
        assert box_iou(*boxes) > 0.5


def test_its_checkpoint_takes_phrases_boxes_and_video_but_is_not_exported(mmhoi, trained):
    model = trained / "last_checkpoint"
    inferencer = HOIInferencer(model)
    image = cv2.imread(str(trained / "scenes/scene_000001.png"))
    (result,) = inferencer(image)
    _, verb, obj, score = result.triplets()[0]
    (typed,) = inferencer(image, find=f"{verb} {obj}")
    assert typed.triplets()[0] == result.triplets()[0]

    boxes = [dict(label=one["label"], bbox=one["bbox"]) for one in result.to_dict()["instances"]]
    (given,) = inferencer(image, boxes=boxes[::-1])
    assert given.triplets()[0][3] == pytest.approx(score)
    assert not inferencer(image, boxes=[])[0].triplets()
    (rounded,) = HOIInferencer(model, precision="bfloat16")(image)
    assert 0 < abs(rounded.prediction.scores[0] - result.prediction.scores[0]) < 0.1
    assert list(inferencer.episodes(iter([image] * 30)))
    assert "cannot export" in mmhoi("export", model, "--out", "e", status=1)
    explain = ("explain", model, trained / "scenes/scene_000001.png", "--out", "e")
    assert "OneStage" in mmhoi(*explain, status=1)


def test_copies_of_a_box_meet_in_one_instance_of_their_class():
    person, copy, far = [0, 0, 10, 20], [1, 0, 10, 20], [50, 50, 60, 60]
    found = ImagePrediction(
        "",
        boxes=np.array([person, copy, person, far], np.float32),
        labels=np.array([0, 0, 1, 1]),
        box_scores=np.ones(4),
        subjects=np.array([0, 1, 1, 0, 0]),
        objects=np.array([2, 2, -1, 3, 1]),
        verbs=np.arange(5),
        scores=np.full(5, 0.5),
    )
    rows = interactions_among(found, torch.tensor([[*person, 1.0], [*person, 0]]))
    assert rows[:, :3].tolist() == [[1, 0, 0], [1, 0, 1], [1, 1, 2]]


@torch.no_grad()
def test_from_cocos_detr_its_queries_find_the_person_and_the_tie(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("MMHOI_DATA", str(tmp_path))  # So the classes are in HICO-DET's order.
    model = init_model("mmhoi::qpic/qpic_r50_hico.py", device="cpu")
    model.init_weights()
    item = make_item([], shape=(300, 256))
    item["inputs"] = torch.from_numpy(example_image(256, 300)).permute(2, 0, 1)
    scores = run(model, [item], "tensor").class_logits[-1, 0].softmax(dim=1)[:, :-1]
    found = {model.vocabulary.objects[label] for label in (scores > 0.9).nonzero()[:, 1]}
    assert found == {"person", "tie"}
