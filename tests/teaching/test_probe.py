import numpy as np
import pytest
from scipy.special import expit

from mmhoi.teaching.probe import Samples, auc, fit_probe


def samples_of(count, shown, named, seed=0):
    """The embeddings and the name's logits each tell the truth by so many standard deviations."""
    random = np.random.default_rng(seed)
    truth = np.arange(count) % 2 == 0
    embeddings = random.normal(size=(count, 64)) / 16
    embeddings[:, :4] += shown * truth[:, None] / 32
    return Samples(embeddings, random.normal(size=count) + named * truth, truth, np.arange(count))


def logits(probe, samples):
    change = samples.embeddings @ probe.weights if len(probe.weights) else 0
    return probe.gain * samples.starts + change + probe.bias


@pytest.mark.parametrize(("shown", "named"), [(4, 0), (4, -3), (2, 2), (0, 3)])
def test_it_learns_from_whichever_tells_the_truth_and_sets_the_threshold(shown, named):
    probe = fit_probe(samples_of(60, shown, named))
    new = samples_of(2000, shown, named, seed=1)
    scores = expit(logits(probe, new))
    assert auc(scores, new.truth) > 0.94
    assert ((scores >= 0.3) == new.truth).mean() > 0.85


def test_examples_that_only_mislead_leave_the_name_as_it_was():
    samples = samples_of(12, 0, 6)
    probe = fit_probe(
        samples._replace(embeddings=100 * samples.embeddings, starts=samples.starts / 50)
    )
    assert probe.gain == 1 and not len(probe.weights)


def test_the_check_is_not_flattered_by_samples_of_one_image():
    twice = Samples(*(np.repeat(column, 2, axis=0) for column in samples_of(60, 0, 0)))
    assert auc(fit_probe(twice).held_out, twice.truth) < 0.7
