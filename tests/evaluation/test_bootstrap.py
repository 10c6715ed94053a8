import numpy as np

from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.bootstrap import Difference, draw_images, drawn_aps
from mmhoi.evaluation.hico import score_hico
from tests.annotation_makers import FAR, LEFT, RIGHT, make_predictions, make_truth

VERBS = ("ride", "pet", "feed")


def scored(images):
    """Score a list of (true, predicted) images. Every class exists, whatever the list holds."""
    ignored = [(verb, "horse", LEFT, RIGHT, True) for verb in VERBS]
    truth = make_truth({"all.jpg": ignored, **{f"{n}.jpg": one[0] for n, one in enumerate(images)}})
    found = make_predictions({f"{n}.jpg": one[1] for n, one in enumerate(images)})
    return score_hico(truth, align(truth, found))


def test_a_draw_scores_as_a_test_set_of_its_images_does():
    random = np.random.default_rng(0)
    images = [
        (
            [(verb, "horse", LEFT, RIGHT) for verb in VERBS if random.random() < 0.3],
            [
                (verb, "horse", LEFT, box, random.random())
                for verb in VERBS
                for box in (RIGHT, RIGHT, FAR)
                if random.random() < 0.6
            ],
        )
        for _ in range(12)
    ]
    result = scored(images)
    draws = draw_images(13)[:, :30]
    expected = [
        scored([images[n] for n in np.repeat(range(12), one[1:].astype(int))]).default
        for one in draws.T
    ]
    np.testing.assert_allclose(drawn_aps(result, result.ranking, draws).T, expected, atol=1e-6)


def test_a_difference_is_clear_only_with_an_interval_that_leaves_out_zero():
    drawn = np.array([1, 3, np.nan])
    assert [Difference.of(mean, drawn, 5).sign for mean in (-2, 1.9, 2)] == [-1, 0, 1]
    assert not Difference.of(50, drawn, 4).has_interval and Difference.of(50, drawn, 4).sign == 0
    assert [Difference.of(mean, np.full(3, mean), 5).sign for mean in (0, 100)] == [0, 1]
