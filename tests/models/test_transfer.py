import numpy as np
import pytest
import torch

from mmhoi.errors import InputError
from mmhoi.models.checkpoint import load_stored_weights
from mmhoi.structures.vocabulary import Vocabulary
from tests.model_makers import SMALL_THREE_BRANCH, VOCABULARY, collate, make_item, make_model

# As many verbs and objects as before, and as channels, so that no shape tells which axis is theirs.
OTHER = Vocabulary(
    objects=("Torque_Wrench", "bolt", "person"),
    verbs=("watch", "tighten", "hold"),
    subjects=(2,),
    combinations=((0, 0), (1, 1), (2, 0)),
    train_counts=(1, 1, 1),
)
MODELS = {
    "geometry": dict(head=dict(type="GeometryHead", channels=3)),
    "vsgat": dict(head=dict(type="VSGATHead", channels=3), word_channels=3),
    "three_branch": SMALL_THREE_BRANCH,
}


@pytest.mark.parametrize("name", MODELS)
def test_shared_classes_keep_their_scores(name):
    old, new = (make_model(MODELS[name], one).eval() for one in (VOCABULARY, OTHER))
    for weight in old.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    checkpoint = dict(meta=dict(model=old.inference_config()), state_dict=old.state_dict())
    load_stored_weights(new, checkpoint, "old.pth")
    before = old.test_step(collate(make_item([0, 2])))[0].prediction.scores
    after = new.test_step(collate(make_item([2, 0], vocabulary=OTHER)))[0].prediction.scores
    np.testing.assert_allclose(after[[2, 0]], before[[0, 2]], rtol=1e-5)
    assert after[1] != pytest.approx(before[1], rel=1e-4)
    with pytest.raises(InputError, match="cannot be resumed"):
        load_stored_weights(new, checkpoint, "old.pth", adversaries=True)
