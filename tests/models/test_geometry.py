import math

import torch

from mmhoi.models import geometry

FIRST, SECOND = torch.tensor([[10.0, 20, 30, 60]]), torch.tensor([[20.0, 40, 60, 50]])
SIZES = torch.tensor([[100.0, 200]])


def test_equations_2_and_3():
    scales = [0.1, 0.1, 0.3, 0.3, 0.04, 0.2, 0.2, 0.6, 0.25, 0.02]
    position = [-0.25, -2, math.log(0.5), math.log(4), -0.2, -0.025]
    found = geometry.spatial_features(FIRST, SECOND, SIZES)
    torch.testing.assert_close(found, torch.tensor([scales + position]))


def test_masks_are_centred_and_keep_the_aspect():
    masks = geometry.pair_masks(
        torch.tensor([[0.0, 0, 20, 40]]), torch.tensor([[40.0, 20, 80, 40]]), 4
    )
    assert masks[0].nonzero().tolist() == [[0, 1, 0], [0, 2, 0], [1, 2, 2], [1, 2, 3]]


def test_the_margin_stays_inside_the_image():
    widened = geometry.with_margin(
        geometry.union_boxes(FIRST, SECOND), 0.5, torch.tensor([[70, 200]])
    )
    assert widened.tolist() == [[0, 0, 70, 80]]


def test_features_are_finite_float32_even_for_a_box_with_no_area():
    with torch.autocast("cpu", torch.bfloat16):
        features = geometry.layout_features(FIRST, torch.zeros(1, 4), SIZES)
    assert features.shape == (1, geometry.LAYOUT_CHANNELS)
    assert features.dtype == torch.float32 and features.isfinite().all()
