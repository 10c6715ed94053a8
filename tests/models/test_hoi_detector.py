import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from mmengine.optim import build_optim_wrapper

from mmhoi.errors import InputError
from tests.model_makers import (
    SMALL_THREE_BRANCH,
    SMALL_VSGAT,
    VOCABULARY,
    collate,
    make_item,
    make_model,
)

HEADS = {
    "three_branch": SMALL_THREE_BRANCH,
    "vsgat": SMALL_VSGAT,
    "geometry": dict(head=dict(type="GeometryHead")),
}
HOOKS = [dict(type=kind) for kind in ("ADGKLD", "CADGKLD", "CADGJSD", "DeepC")]
every_head = pytest.mark.parametrize("config", HEADS.values(), ids=HEADS)


def optimizers(model, **settings):
    config = dict(optimizer=dict(type="SGD", lr=0.1), **settings)
    return build_optim_wrapper(
        model, dict(constructor="mmhoi.PlayerOptimWrapperConstructor", **config)
    )


def with_keen_adversaries(config, **settings):
    """Discriminators start at 0, which passes no gradient on."""
    model = make_model(config, loss_hooks=HOOKS, **settings)
    for weight in model.adversaries.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    return model


@every_head
@pytest.mark.parametrize("precision", [None, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("labels", "boxes"), [([], None), ([0], None), ([0, 1], None), ([0, 1], [[5, 5, 20, 20]] * 2)]
)
def test_any_batch_gives_a_finite_loss_and_reaches_every_weight(config, precision, labels, boxes):
    if precision == torch.float16 and torch.__version__ < "2.6":
        pytest.skip("no float16 autocast on a CPU")
    model = with_keen_adversaries(config)
    inputs = model.data_preprocessor(collate(make_item(labels, boxes=boxes)))
    with torch.autocast("cpu", precision, enabled=precision is not None):
        logs = model(**inputs, mode="loss") | model.adversaries(model.adversaries.take_samples())
    sum(value for name, value in logs.items() if "loss" in name).backward()
    assert all(value.isfinite() for value in logs.values())
    assert all(w.grad.isfinite().all() for w in model.parameters() if w.requires_grad)


@every_head
def test_neither_players_loss_moves_the_others_weights(config):
    model = with_keen_adversaries(config)
    logs = model(**model.data_preprocessor(collate(make_item([0, 1, 2]))), mode="loss")
    sum(value for name, value in logs.items() if name.startswith("loss_cadg")).backward()
    assert all(weight.grad is None for weight in model.adversaries.parameters())
    assert any(w.grad is not None and w.grad.any() for w in model.network.parameters())
    model.zero_grad()
    sum(model.adversaries(model.adversaries.take_samples()).values()).backward()
    assert all(weight.grad is None for weight in model.network.parameters())
    assert all(weight.grad is not None for weight in model.adversaries.parameters())


def test_a_step_passes_the_backbone_once_and_trains_both_players():
    model, passes = with_keen_adversaries(SMALL_THREE_BRANCH, adversary_steps=3), []
    model.network.backbone.register_forward_hook(lambda *_: passes.append("backbone"))
    model.adversaries.register_forward_hook(lambda *_: passes.append("adversaries"))
    before = copy.deepcopy(model.state_dict())
    logs = model.train_step(collate(make_item([0, 1, 2])), optimizers(model))
    assert passes == ["backbone", "adversaries", "adversaries", "adversaries"]
    moved = {key.split(".")[0] for key, w in model.state_dict().items() if not w.equal(before[key])}
    assert moved == {"network", "adversaries"}
    expected = {"loss_human", "loss_union", "loss_spatial", "union_norm", "disc_loss_deepc_union"}
    assert {*expected, "divergence_cadgjsd_union"} <= set(logs)


def test_accumulating_two_images_equals_a_batch_of_two():
    items = [make_item([0, 1, 2], seed) for seed in range(4)]
    one, two = (with_keen_adversaries(HEADS["geometry"], adversary_steps=2) for _ in range(2))
    accumulating, plain = optimizers(one, accumulative_counts=2), optimizers(two)
    for item in items:
        one.train_step(collate(item), accumulating)
    for pair in (items[:2], items[2:]):
        two.train_step(collate(*pair), plain)
    torch.testing.assert_close(one.state_dict(), two.state_dict())


def test_amp_reaches_both_players():
    model, kinds = with_keen_adversaries(HEADS["geometry"]), []
    for layer in (
        model.network.head.classifier,
        model.adversaries.hooks["deepc_pair"].discriminator,
    ):
        layer.register_forward_hook(lambda _, inputs, output: kinds.append(output.dtype))
    model.train_step(collate(make_item([0, 1])), optimizers(model, type="AmpOptimWrapper"))
    assert kinds == [torch.bfloat16] * 3


@every_head
def test_an_images_prediction_does_not_depend_on_its_batch(config):
    model = make_model(config).eval()
    items = [make_item([0, 1, 0], 0), make_item([], 1), make_item([0, 2], 2, shape=(64, 52))]
    alone = [model.test_step(collate(item))[0].prediction.scores for item in items]
    for sample, scores in zip(model.test_step(collate(*items)), alone, strict=True):
        np.testing.assert_allclose(sample.prediction.scores, scores, atol=1e-5)


def test_equation_15_and_the_valid_combinations():
    item = make_item([0, 1])
    detection = item["data_samples"].instances.scores.prod()
    frequency = dict(head=dict(type="FrequencyHead"))
    everything = make_model(frequency).test_step(collate(item))[0].prediction
    np.testing.assert_allclose(everything.scores, detection * np.array([0.6, 0.4, 0]), atol=1e-6)
    valid = make_model(frequency, valid_only=True).test_step(collate(item))[0].prediction
    assert valid.verbs.tolist() == [0, 1]


def test_the_commonest_verbs_ignore_the_object():
    model = make_model(dict(head=dict(type="FrequencyHead", given_object=False)))
    output = model(**model.data_preprocessor(collate(make_item([0, 1, 2]))))
    torch.testing.assert_close(
        model.network.head.scores(output), torch.tensor([[0.5, 0.25, 0.25]] * 2)
    )


@every_head
def test_a_verb_with_no_object_is_scored_for_the_subject_alone(config):
    vocabulary = replace(
        VOCABULARY, combinations=((0, 1), (0, -1), (1, -1)), train_counts=(1, 1, 1)
    )
    item = make_item([0, 1], vocabulary=vocabulary)
    found = make_model(config, vocabulary).eval().test_step(collate(item))[0].prediction
    assert list(zip(found.objects, found.verbs, strict=True)) == [(-1, 0), (-1, 1), (1, 0), (1, 2)]


def test_a_hook_on_a_feature_that_the_head_lacks_is_an_error():
    with pytest.raises(InputError, match=r"'union'; the head has \['readout'\]"):
        make_model(SMALL_VSGAT, loss_hooks=[dict(type="CADGJSD", feature="union")])
