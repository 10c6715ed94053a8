import pytest
import torch
from mmengine.config import Config

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.engine.start import model_from
from mmhoi.models import HeadOutput
from mmhoi.models.checkpoint import model_from_checkpoint
from mmhoi.models.heads import ThreeBranchHead, branches
from mmhoi.models.losses import count_labels, sample_labels
from tests.commands import ROOT
from tests.model_makers import (
    SMALL_THREE_BRANCH,
    VOCABULARY,
    collate,
    make_item,
    make_model,
    save_detector,
)

RECIPE = dict(
    SMALL_THREE_BRANCH["head"], pretrained_blocks=True, layout=True, pool_object=True, dropout=0.1
)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return str(save_detector(tmp_path_factory.mktemp("detector") / "d.pth"))


def test_the_union_branch_has_the_shapes_of_table_10():
    with torch.device("meta"):
        union = ThreeBranchHead(VOCABULARY, map_channels=1024).union
        assert union.blocks(torch.empty(2, 1024, 14, 14)).shape == (2, 1024, 7, 7)
    layers = [*union.context.children(), union.layers[0], union.layers[2]]
    shapes = [(1024, 512)] * 3 + [(512, 1024), (2048, 1024), (1024, 1024)]
    assert [(layer.in_features, layer.out_features) for layer in layers] == shapes
    assert len(union.blocks) == 3


def test_the_scores_of_section_4_1_and_table_6():
    head = make_model(SMALL_THREE_BRANCH).network.head
    chances = dict(human=0.2, union=0.6, spatial=0.5)
    output = HeadOutput({k: torch.tensor([[p]]).logit() for k, p in chances.items()}, {})
    torch.testing.assert_close(head.scores(output).item(), (0.2 + 0.6) * 0.5 / 2)
    head.score_union = False
    torch.testing.assert_close(head.scores(output).item(), 0.2 * 0.5)


def test_the_human_branch_runs_once_per_person_and_chunks_change_nothing(monkeypatch):
    model, people = make_model(SMALL_THREE_BRANCH), []
    model.network.head.human.register_forward_pre_hook(lambda _, args: people.append(len(args[1])))
    inputs = model.data_preprocessor(collate(make_item([0, 1, 0, 2, 2])))
    whole = model(**inputs).logits
    monkeypatch.setattr(branches, "CHUNK", 3)
    torch.testing.assert_close(model(**inputs).logits, whole)
    assert people == [2, 2] and len(whole["human"]) == 8


def test_pairs_that_do_not_interact_train_only_the_spatial_branch():
    model, item = make_model(SMALL_THREE_BRANCH), make_item([0, 1, 2])
    item["data_samples"].pairs.positive[:] = False
    losses = model(**model.data_preprocessor(collate(item)), mode="loss")
    assert losses["loss_union"] == losses["loss_human"] == 0 < losses["loss_spatial"]


def test_six_negatives_are_sampled_for_each_positive_and_none_is_set_aside():
    positive, ignored = torch.zeros(2, 3, 30, dtype=torch.bool)
    positive[0, :1] = positive[1, :2] = ignored[:, 20:] = True
    draws = torch.stack([sample_labels(positive, ignored, 6) for _ in range(200)])
    assert (draws.sum(dim=2) == torch.tensor([7, 14, 6])).all()
    assert (draws.any(dim=0) == ~ignored).all() and draws[:, positive].all()
    assert [count_labels(positive, ignored, n) for n in (6, 15, None)] == [27, 51, 60]


def network_on(detector, **backbone):
    config = dict(head=RECIPE, backbone=dict(stride=8, **backbone), detector_checkpoint=detector)
    return make_model(config)


@pytest.mark.parametrize("frozen", [False, True])
def test_each_branch_gets_its_own_copy_of_the_detectors_last_stage(detector, frozen):
    model = network_on(detector, frozen=frozen).train()
    head, stored = model.network.head, torch.load(detector)["state_dict"]
    model(**model.data_preprocessor(collate(make_item([0, 1, 2]))), mode="loss")["loss"].backward()
    stages = [branch.blocks.stages[0] for branch in (head.union, head.human)]
    for stage in stages:  # A training pass has left even the batch norms' statistics alone.
        assert all(w.equal(stored[f"backbone.layer3.{k}"]) for k, w in stage.state_dict().items())
        assert (stage[0].conv1.weight.grad is None) == frozen
        assert not stage[0].bn1.weight.requires_grad
    assert stages[0][0].conv1.weight is not stages[1][0].conv1.weight
    assert head.spatial.layout[0].weight.grad.any()


def test_the_scale_of_the_last_stage_does_not_matter(detector):
    model = network_on(detector).eval()
    inputs = model.data_preprocessor(collate(make_item([0, 1, 2])))
    logits = []
    for _ in range(2):
        model.network.head.union.blocks.register_forward_hook(lambda *args: 1000 * args[2])
        logits.append(model(**inputs).logits["union"])
    torch.testing.assert_close(*logits, atol=1e-3, rtol=0)


def test_a_backbone_with_no_last_stage_gets_the_blocks_of_table_10():
    assert len(make_model(SMALL_THREE_BRANCH, head=RECIPE).network.head.union.blocks) == 3


def test_a_true_label_weighs_its_verbs_rarity_and_a_false_one_weighs_1():
    head = dict(SMALL_THREE_BRANCH["head"], negatives_per_positive=None, verb_balance=0.5)
    model, item = make_model(SMALL_THREE_BRANCH, head=head), make_item([0, 1, 1])
    item["data_samples"].pairs.positive[:] = [[True] * 3, [False] * 3]
    batch = model.data_preprocessor(collate(item))["batch"]
    logits = torch.zeros(2, 3, requires_grad=True)
    output = HeadOutput(dict.fromkeys(["union", "human", "spatial"], logits), {})
    (pull,) = torch.autograd.grad(model.network.head.loss(output, batch)["loss_spatial"], logits)
    rarity = 16 / 3 / torch.tensor([8, 4, 4])
    torch.testing.assert_close(pull / pull[1, 0], torch.stack([-rarity.sqrt(), torch.ones(3)]))


def test_the_object_is_pooled_from_the_cells_that_it_covers():
    union = torch.tensor([[10.0, 20, 50, 100]]).expand(3, 4)
    things = torch.tensor([[10.0, 20, 50, 100], [25, 20, 45, 60], [30, 30, 30, 30]])
    expected = torch.tensor([[[0.25, 0.25]] * 2, [[0.25, 0.75], [0, 0]], [[0, 0]] * 2])
    torch.testing.assert_close(branches.cell_shares(union, things, 2), expected)


@pytest.mark.parametrize("pool_object", [False, True])
def test_pool_object_tells_apart_two_objects_with_one_union(pool_object):
    model = make_model(SMALL_THREE_BRANCH, head=dict(RECIPE, pool_object=pool_object)).eval()
    item = make_item([0, 1, 1], boxes=[[0, 0, 60, 40], [2, 2, 12, 12], [40, 25, 55, 38]])
    one, other = model(**model.data_preprocessor(collate(item))).logits["union"]
    assert torch.allclose(one, other, atol=1e-5) != pool_object


def test_a_released_checkpoint_scores_as_before_under_a_config_of_the_recipe():
    path = ROOT / "tests/data/format1/faster_rcnn_three_branch.pth"
    checkpoint, cfg = read_checkpoint(path), Config.fromfile(ROOT / "configs/baseline_r50.py")
    stored = checkpoint["meta"]["model"]
    cfg.merge_from_dict({f"model.{key}": stored[key] for key in ("head", "backbone")})
    cfg.model.detector = cfg.model.detector_checkpoint = None  # The checkpoint's is a small one.
    assert cfg.model.head.pretrained_blocks
    alone = model_from_checkpoint(checkpoint, path)
    configured = model_from(cfg.model, cfg, checkpoint, str(path), resumes=False).eval()
    inputs = alone.data_preprocessor(collate(make_item([0, 1, 1], vocabulary=alone.vocabulary)))
    torch.testing.assert_close(configured(**inputs).logits, alone(**inputs).logits)
