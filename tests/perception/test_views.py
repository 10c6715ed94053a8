import numpy as np
import torch
import torch.nn.functional as F
import transformers

from mmhoi.perception.crops import Regions
from mmhoi.perception.views import view_features
from mmhoi.structures.instances import Instances


def test_pooling_is_the_towers_own_attention(tiny_siglip):
    tower = tiny_siglip.image_tower(torch.device("cpu"))
    images = torch.randint(0, 256, (1, 16, 16, 3))
    (patches,) = tower.embed_patches(images)
    masks = torch.stack([torch.ones(len(patches)), torch.rand(len(patches)) + 0.01])
    whole, masked = tower.pool(patches, masks)
    torch.testing.assert_close(whole, tower.embed_images(images)[0])
    head = transformers.SiglipModel.from_pretrained(tiny_siglip.folder).vision_model.head
    pooled = head.attention(head.probe, patches[None], patches[None], attn_mask=masks[1:].log())[0]
    torch.testing.assert_close(
        masked, F.normalize(pooled[0] + head.mlp(head.layernorm(pooled[0])))[0]
    )


def test_a_view_leaves_out_the_neighbour_but_not_the_object():
    # In a region of 2 by 2 patches: the subject left, a neighbour right, and the object upon them.
    boxes = np.array([[0, 0, 10, 20], [10, 0, 20, 20], [10, 10, 20, 20]])
    of_pair = np.full((3, 3), -1)
    of_pair[0, [0, 2]] = 0
    regions = Regions(np.array([[0, 0, 20, 20]]), np.array([[0, 2]]), of_pair)
    found = Instances.from_boxes(boxes, np.array([0, 0, 1]))
    features = view_features(np.eye(4)[None], regions, found, [0], lambda t, masks: masks @ t)
    alone, with_object = features["view"][features["view_of_pair"][[0, 2]]].tolist()
    assert alone == [[1, 0, 1, 0], [1, 0, 0, 0], [0, 0, 1, 0]]
    assert with_object == [[1, 0, 1, 1], *alone[1:]]
