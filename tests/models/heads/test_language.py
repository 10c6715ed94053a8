from dataclasses import replace

import numpy as np
import pytest
import torch

from mmhoi.errors import InputError
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.models.checkpoint import load_stored_weights, model_from_checkpoint
from mmhoi.models.heads.fusion import SURE
from mmhoi.models.heads.layout_prior import PairCompetition
from mmhoi.structures.data_sample import collate
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary
from tests.model_makers import VOCABULARY, make_model, predictor_of

LANGUAGE = dict(
    head=dict(type="LanguageHead", channels=8),
    encoder=dict(type="CropEncoder", model="hf://any/model", max_crops=2, min_worth=0),
    valid_only=True,
    box_score_power=0,
)


def scene(labels, seed=0):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (len(labels), 2))
    boxes = np.hstack([corners, corners + random.uniform(5, 30, corners.shape)])
    found = Instances.from_boxes(boxes, np.array(labels), random.uniform(0.6, 1, len(labels)))
    return random.integers(0, 256, (90, 90, 3), np.uint8), found


def detect(model, *scenes, find=None, classes=()):
    images, given = zip(*scenes, strict=True)
    predictor = predictor_of(model)
    return predictor(images, predictor.prompts(find, classes), given)


def packed(model, image, found):
    (found,) = model.perception([image], [found])
    return found, TorchBackend(model).pack(
        image, found, Pairing(model.vocabulary)(found.labels), None
    )


def by_name(found, vocabulary):
    rows = zip(found.subjects, found.objects, found.verbs, found.scores, strict=True)
    return {(subject, thing, vocabulary.verbs[verb]): score for subject, thing, verb, score in rows}


@pytest.fixture
def model(tiny_siglip):
    """It has learned something, in every weight."""
    model = make_model(LANGUAGE).eval()
    for weight in model.network.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def checkpoint_of(model):
    meta = dict(model=model.inference_config(), pipeline=model.pipeline)
    return dict(meta=meta, state_dict=model.state_dict())


def test_the_fused_logit_follows_its_formula(tiny_siglip):
    model = make_model(LANGUAGE).eval()
    picture, found = scene([0, 1, 0, 2, 1])
    found, item = packed(model, picture, found)
    batch, head = collate([item])["batch"], model.network.head
    with torch.no_grad():
        output, fusion = head(None, batch), head.fusion
    table = found.features["crop_of_pair"].reshape(5, 5)
    for row, (subject, thing) in enumerate(batch.pairs.tolist()):
        for index, (verb, label) in enumerate(VOCABULARY.combinations):
            if label != found.labels[thing]:
                continue
            prior = output.logits["prior"][row, verb].item()
            logit = prior + fusion.unlooked
            if table[subject, thing] >= 0:
                crop = torch.from_numpy(found.features["crop"][table[subject, thing]]).float()
                best = (head.background.float() @ crop).logsumexp(0).item() - fusion.usual_match
                match = (head.texts[index].float() @ crop).item() - fusion.usual_match
                evidence = match - fusion.background * best
                interacts = min(output.logits["interacts"][row].item(), SURE)
                logit = np.logaddexp(
                    prior + fusion.gain * (evidence - fusion.neutral),
                    evidence + fusion.plain_sight_layout * interacts + fusion.plain_sight,
                )
            logit += fusion.subject_score * np.log(found.scores[subject])
            logit += fusion.object_score * np.log(found.scores[thing])
            assert output.logits["verb"][row, verb].item() == pytest.approx(logit, abs=1e-4)
    assert {-1, 0, 1} == {*table[tuple(batch.pairs.T)].tolist()}


def test_pair_competition_agrees_with_a_loop_in_outputs_and_gradients():
    layer, pairs = PairCompetition(4), torch.randn(6, 4, requires_grad=True)
    group_ids, weights = torch.tensor([[0, 0, 1, 1, 1, 4], [2, 3, 2, 3, 0, 2]]), torch.rand(2, 6)
    claims = layer.claim(pairs)
    maxima = [
        torch.stack([(claims * own[:, None])[groups == group].amax(dim=0) for group in groups])
        for groups, own in zip(group_ids, weights, strict=True)
    ]
    slow = pairs + layer.update(torch.cat([pairs, *((best - claims).relu() for best in maxima)], 1))
    fast = layer(pairs, group_ids, weights, 6)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(one.sum(), pairs) for one in (fast, slow)))


def test_pictures_do_not_affect_each_other(model):
    scenes = [scene([0, 1, 2], 1), scene([], 2), scene([1], 3), scene([2, 0, 0, 1, 1], 4)]
    for together, one in zip(detect(model, *scenes), scenes, strict=True):
        np.testing.assert_allclose(together.scores, detect(model, one)[0].scores, atol=1e-5)


def test_the_picture_matters_and_the_checkpoint_holds_no_hub_weights(model):
    picture, found = scene([0, 1, 2])
    checkpoint = checkpoint_of(model)
    assert all(key.startswith("network.head.") for key in checkpoint["state_dict"])
    same, other = detect(
        model_from_checkpoint(checkpoint, "m"), (picture, found), (~picture, found)
    )
    np.testing.assert_allclose(same.scores, detect(model, (picture, found))[0].scores, atol=1e-6)
    assert not np.allclose(same.scores, other.scores)


def test_a_phrase_of_the_model_scores_as_without_asking(model):
    one = scene([0, 1])
    (found,) = detect(model, one, find=["Turning the GEAR", "turn gears"])
    assert found.phrases.tolist() == ["Turning the GEAR", "turn gears"]
    wanted = by_name(detect(model, one)[0], VOCABULARY)[0, 1, "turn"]
    assert found.scores == pytest.approx([wanted] * 2, abs=1e-4)
    assert by_name(found, VOCABULARY).keys() == {(0, 1, "turn")}


def test_phrases_are_judged_on_pairs_of_their_class_or_on_the_subject(model):
    phrases = ["wearing a helmet", "waving", "polish gear"]
    prompts = predictor_of(model).prompts(phrases, ["person", "Helmet"])
    assert prompts.vocabulary.objects == (*VOCABULARY.objects, "Helmet")
    (found,) = detect(model, scene([0, 3, 2, 0]), find=phrases, classes=["person", "Helmet"])
    assert sorted(zip(found.phrases, found.subjects, found.objects, strict=True)) == [
        *[("waving", subject, NO_OBJECT) for subject in (0, 3)],
        *[("wearing a helmet", subject, 1) for subject in (0, 3)],
    ]
    assert {prompts.vocabulary.verbs[verb] for verb in found.verbs} == {"wave", "wear"}


def test_a_given_class_gets_captions_without_phrases(model):
    picture, found = scene([0, 3])
    one, other = detect(model, (picture, found), (~picture, found), classes=["helmet"])
    assert one.phrases is None and len(one.scores) == 3
    assert not np.allclose(one.scores, other.scores)


def test_a_head_without_text_filters():
    model = make_model(dict(head=dict(type="FrequencyHead"), valid_only=True))
    (found,) = detect(model, scene([0, 1, 2]), find=["holding a torque wrench"])
    assert (found.objects.tolist(), found.verbs.tolist()) == ([2], [0])
    for phrase in ("polish gear", "turn torque wrench", "hold"):
        with pytest.raises(InputError, match="reads no text"):
            predictor_of(model).prompts([phrase])
    with pytest.raises(InputError, match="at least one"):
        predictor_of(model).prompts([])


def test_a_new_verb_starts_as_the_nearest_in_meaning(model):
    # Its caption is that of "hold".
    renamed = Vocabulary(("gear", "person"), ("turn", "hold_obj"), (1,), ((1, 0), (0, 0)), (1, 1))
    new = make_model(LANGUAGE, renamed, weights_follow=True).eval()
    load_stored_weights(new, checkpoint_of(model), "m")
    old_head, head = model.network.head, new.network.head
    torch.testing.assert_close(head.prior.verbs.weight, old_head.prior.verbs.weight[[1, 0]])
    torch.testing.assert_close(head.prior.classes, old_head.prior.classes[[1, 0]])
    torch.testing.assert_close(head.texts, old_head.texts[[0, 2]])


@pytest.mark.parametrize("trains", [["prior"], ["adapter"], ["prior", "adapter"]])
def test_each_part_trains_alone_and_hooks_read_the_pair_feature(tiny_siglip, trains):
    hooks = [dict(type="ADGKLD")] * ("adapter" in trains)
    vocabulary = replace(VOCABULARY, combinations=(*VOCABULARY.combinations, (2, NO_OBJECT)))
    head = dict(LANGUAGE["head"], trains=trains, pull=1)
    model = make_model(
        LANGUAGE, replace(vocabulary, train_counts=(1,) * 6), head=head, loss_hooks=hooks
    )
    picture, found = scene([0, 1, 2])
    _, item = packed(model, picture, found)
    pairs = item["data_samples"].pairs
    pairs.positive, pairs.ignored = np.eye(3, dtype=bool), np.zeros((3, 3), bool)
    model.loss([], collate([item])["batch"])["loss"].backward()
    for name, weight in model.network.head.named_parameters():
        assert (weight.grad is not None) == (name.split(".")[0] in trains), name
    assert not hooks or model.network.head.adapter.crop.weight.grad.any()


def test_a_model_whose_verbs_each_take_one_class_answers_phrases(tiny_siglip):
    objects = ("person", *"abcdefgh")
    vocabulary = Vocabulary(objects, ("hold", "turn"), (0,), ((0, 1), (1, 2)), (1, 1))
    model = make_model(LANGUAGE, vocabulary).eval()
    assert len(detect(model, scene([0, 1]), find=["waving"])[0].scores) == 1
    assert len(detect(model, scene([0, 9]), classes=["helmet"])[0].scores) == 2
