from dataclasses import replace

import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.evaluation.scoring import score
from tests.annotation_makers import make_predictions, make_truth


def scene(seed):
    random = np.random.default_rng(seed)

    def box():
        corner = random.uniform(0, 25, 2)
        return *corner, *(corner + random.uniform(26, 33, 2) * random.uniform(0.3, 1))

    return {f"{n}.jpg": [("hold", "cup", box(), box())] for n in range(12)}


def predicted(images):
    return make_predictions({name: [(*rows[0], 0.5)] for name, rows in images.items()})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda boxes: boxes / 100, "scaled to 0-1;"),
        (lambda boxes: boxes * 1.7, "about 1.7 times"),
        (lambda boxes: boxes / 2, "about 0.5 times"),
        (lambda boxes: boxes * 10, "scaled to 0-1000"),
        (lambda boxes: boxes[:, [1, 0, 3, 2]], "y1, x1, y2, x2"),
    ],
)
def test_a_wrong_convention_is_named_and_not_scored(spoil, cause):
    found = predicted(scene(0))
    with pytest.raises(InputError, match=cause):
        score(make_truth(scene(0)), replace(found, boxes=spoil(found.boxes)), "hico")


@pytest.mark.parametrize("seed", range(1, 11))
def test_a_model_that_is_merely_bad_is_scored(seed):
    assert score(make_truth(scene(0)), predicted(scene(seed)), "hico")["hico/full"] < 20
