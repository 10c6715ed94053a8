import numpy as np
import torch

from mmhoi.visualization.grad_cam import grad_cams, overlay
from tests.model_makers import SMALL_THREE_BRANCH, collate, make_item, make_model


def test_grad_cam_lights_up_where_the_deciding_channel_is_active():
    model = make_model(SMALL_THREE_BRANCH).eval()
    union, classifier = model.network.head.union, model.network.head.classifiers["union"]
    spot = torch.zeros(1, 16, 2, 2)
    spot[0, 3, 1, 0] = spot[0, 5, 0, 1] = 1
    union.blocks.register_forward_hook(lambda _, inputs, output: spot + 1e-9 * output)
    union.layers = torch.nn.Linear(32, 16, bias=False)
    union.layers.weight.data, classifier.weight.data = torch.eye(16, 32), torch.eye(16)[3:6]
    data = model.data_preprocessor(collate(make_item([0, 1])))
    for verb, expected in ((0, [[0, 0], [1, 0]]), (2, [[0, 1], [0, 0]])):
        heat, _ = grad_cams(model.network, data["inputs"], data["batch"], verb)["union"]
        np.testing.assert_allclose(heat, expected, atol=1e-4)


def test_an_overlay_stays_in_its_box_and_in_the_picture():
    blended = overlay(
        np.zeros((20, 30, 3), np.uint8), np.ones((2, 2), np.float32), np.array([10, 5, 40, 15])
    )
    assert blended[5:15, 10:].any(axis=2).all() and blended.any(axis=2).sum() == 10 * 20
