import numpy as np
import pytest
import torch

from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.errors import InputError
from mmhoi.models.heads import GeometryHead
from mmhoi.models.scorer import Scorer
from mmhoi.models.similar_objects import ObjectSwap, log_verb_prior
from mmhoi.structures.data_sample import collate
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import Vocabulary

PERSON, HORSE, COW, CUP, MOON = range(5)
RIDE, FEED, FILL, PAINT = range(4)
VOCABULARY = Vocabulary(
    objects=("person", "horse", "cow", "cup", "moon"),
    verbs=("ride", "feed", "fill", "paint"),
    subjects=(PERSON,),
    combinations=((RIDE, HORSE), (FEED, HORSE), (FEED, COW), (FILL, CUP)),
    train_counts=(5, 5, 3, 9),
)


def batch_with(objects, features=False):
    """An image for each object, with a person. An object's feature is its class."""

    def packed(thing):
        labels, boxes = np.array([PERSON, thing]), np.array([[0.0, 0, 5, 9], [3, 2, 8, 7]])
        named = {"box": labels[:, None] * 1.0} if features else {}
        found = Instances(boxes, labels, np.ones(2), named)
        fields = dict(instances=found, bboxes=boxes, pairs=np.array([[0, 1]]), img_shape=(9, 9))
        return PackHOIInputs()(dict(fields, file_name=""))

    return collate(list(map(packed, objects)))["batch"]


def test_an_object_borrows_the_verbs_of_those_that_share_its_own():
    prior = log_verb_prior(VOCABULARY)
    assert prior[COW, RIDE] > prior[COW, PAINT] > prior[COW, FILL]
    assert prior[COW, RIDE] > prior[CUP, RIDE] and prior[MOON].isfinite().all()


def test_objects_become_their_neighbours_and_subjects_stay():
    torch.manual_seed(0)
    batch = batch_with([COW] * 400)
    swapped = ObjectSwap(VOCABULARY, 0.25)(batch)
    shares = swapped.object_labels.bincount(minlength=5) / 400
    assert shares.tolist() == pytest.approx([0, 0.25, 0.75, 0, 0], abs=0.06)
    assert (swapped.labels[::2] == PERSON).all() and (batch.object_labels == COW).all()
    edges = swapped.edges
    assert torch.equal(edges.kinds[edges.kind_of], swapped.labels[edges.ends])


def test_features_come_from_an_object_of_the_new_class_in_the_batch():
    swap = ObjectSwap(VOCABULARY, 1)
    swapped = swap(batch_with([COW, CUP, CUP], features=True))
    assert swapped.object_labels.tolist() == [CUP, COW, COW]
    assert swapped.features[:, 0].tolist() == swapped.labels.tolist()
    assert swap(batch_with([COW], features=True)).object_labels.tolist() == [COW]


def test_the_bias_and_the_prior_move_only_untrained_combinations():
    head, batch = GeometryHead(VOCABULARY, 8), batch_with([COW, CUP])
    settings = dict(unseen_bias=2, unseen_prior=0.5, swap_objects=1)
    plain, moved = (
        Scorer(None, head, VOCABULARY, **own)
        .final_scores(head.eval()(None, batch), batch)[0]
        .logit()
        for own in ({}, settings)
    )
    expected = 2 + 0.5 * log_verb_prior(VOCABULARY)[[COW, CUP]]
    expected[0, FEED] = expected[1, FILL] = 0
    torch.testing.assert_close(moved - plain, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("setting", [dict(unseen_bias=float("nan")), dict(swap_objects=25)])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(InputError, match="must be finite"):
        Scorer(None, GeometryHead(VOCABULARY, 8), VOCABULARY, **setting)
