import numpy as np
import torch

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
    maps = model.network.backbone(data["inputs"])
    for verb, expected in ((0, [[0, 0], [1, 0]]), (2, [[0, 1], [0, 0]])):
        of_union, _ = model.network.head.explain(maps, data["batch"], 0, verb, None)
        np.testing.assert_allclose(of_union.heatmap, expected, atol=1e-4)
