"""Fitting one name's linear probe, and checking it by cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

from mmhoi.structures.predictions import DEFAULT_THRESHOLD

FOLDS = 5
# The standard deviations of the priors, for embeddings of length 1. Chosen on validation data.
WEIGHT_PRIOR, GAIN_PRIOR, BIAS_PRIOR = 6.0, 0.4, 2.0
CLEAR_LEAD = 0.02  # Of AUC. A smaller one is noise, so the fit from the name is kept.


class Samples(NamedTuple):
    """S subjects or pairs.

    Attributes:
        embeddings: (S, D)
        starts: (S,) the untaught model's logit for the name.
        truth: (S,) booleans.
        images: (S,) indices. The samples of one image stay in one fold.
    """

    embeddings: np.ndarray
    starts: np.ndarray
    truth: np.ndarray
    images: np.ndarray


class Probe(NamedTuple):
    """A logit is ``gain * start + embedding @ weights + bias``.

    Attributes:
        held_out: (S,) each sample's logit, from a fit that has not seen its image.
    """

    gain: float
    weights: np.ndarray
    bias: float
    held_out: np.ndarray


def fit_probe(samples: Samples) -> Probe:
    """Return the best of three: a fit that starts from the name, one that does not, and no fit.

    Its bias makes the default threshold the one that suits these samples.
    """
    untaught = Probe(1.0, np.zeros(0), 0.0, samples.starts)
    from_name, from_nothing = _fits(samples)
    other = max(from_nothing, untaught, key=lambda probe: auc(probe.held_out, samples.truth))
    lead = auc(other.held_out, samples.truth) - auc(from_name.held_out, samples.truth)
    best = other if lead > CLEAR_LEAD else from_name
    shift = _even_odds_shift(best.held_out, samples.truth) + float(logit(DEFAULT_THRESHOLD))
    return best._replace(bias=best.bias + shift, held_out=best.held_out + shift)


def auc(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the chance that a true sample outranks a false one."""
    return float(np.sign(scores[truth, None] - scores[~truth]).mean() + 1) / 2


def _fits(samples: Samples) -> list[Probe]:
    """Return logistic regressions whose gain is pulled towards 1, and towards 0."""
    centre = samples.embeddings.mean(axis=0)
    usual_start = samples.starts.mean()
    # The weights lie in the span of the samples, which are far fewer than the channels.
    left, lengths, basis = np.linalg.svd(samples.embeddings - centre, full_matrices=False)
    inputs = np.column_stack(
        [
            WEIGHT_PRIOR * left * lengths,
            GAIN_PRIOR * (samples.starts - usual_start),
            np.full(len(left), BIAS_PRIOR),
        ]
    )
    folds = _folds(samples)
    probes = []
    for prior_gain in (1.0, 0.0):
        offsets = prior_gain * samples.starts
        held_out = np.zeros(len(inputs))
        for fold in np.unique(folds):
            rest = folds != fold
            fitted = _regress(inputs[rest], offsets[rest], samples.truth[rest])
            held_out[~rest] = offsets[~rest] + inputs[~rest] @ fitted
        *coefficients, gain, bias = _regress(inputs, offsets, samples.truth)
        weights = WEIGHT_PRIOR * np.array(coefficients) @ basis
        bias = BIAS_PRIOR * bias - GAIN_PRIOR * gain * usual_start - centre @ weights
        probes.append(Probe(prior_gain + GAIN_PRIOR * gain, weights, bias, held_out))
    return probes


def _regress(inputs: np.ndarray, offsets: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the likeliest coefficients under a unit normal prior. Both sides weigh alike."""
    counts = np.bincount(truth, minlength=2).clip(1)
    sample_weights = min(len(truth) / 2, 2 * counts.min()) / counts[truth.astype(int)]

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = offsets + inputs @ coefficients
        value = sample_weights @ (np.logaddexp(0, logits) - truth * logits)
        gradient = (sample_weights * (expit(logits) - truth)) @ inputs
        return value + coefficients @ coefficients / 2, gradient + coefficients

    return minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x


def _folds(samples: Samples) -> np.ndarray:
    """Deal out the images in turn, first those with a true sample, so that each fold gets some."""
    _, images = np.unique(samples.images, return_inverse=True)
    has_true = np.bincount(images, samples.truth) > 0
    return np.argsort(np.argsort(~has_true, kind="stable"))[images] % FOLDS


def _even_odds_shift(logits: np.ndarray, truth: np.ndarray) -> float:
    """Return what to add so that 0 parts the two sides.

    How rare a name is among the examples counts only by half, since users choose them.
    """
    sample_weights = np.bincount(truth)[truth.astype(int)] ** -0.5
    reach = np.abs(logits).max() + 20
    return brentq(lambda shift: sample_weights @ (expit(logits + shift) - truth), -reach, reach)
