import torch

from mmhoi.models import HeadOutput
from mmhoi.models.heads import ThreeBranchHead, three_branch
from mmhoi.models.losses import sample_labels
from tests.model_makers import SMALL_THREE_BRANCH, VOCABULARY, collate, make_item, make_model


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
    monkeypatch.setattr(three_branch, "CHUNK", 3)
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
