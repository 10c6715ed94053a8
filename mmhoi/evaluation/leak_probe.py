"""Probing how much a pair feature reveals about the object class, beyond the verb."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MAX_SAMPLES = 20_000
STEPS = 400
BATCH_SIZE = 256
HIDDEN_CHANNELS = 128


class Leak(NamedTuple):
    """A newly trained probe, compared with guessing from the verb alone, on held-out samples.

    Attributes:
        nats: How much lower the probe's cross-entropy is. It estimates a lower bound on the mutual
            information of feature and object given the verb. 0 is no leak.
        accuracy: The probe's accuracy, in percent.
        verb_accuracy: The accuracy of guessing the verb's most frequent object.
    """

    nats: float
    accuracy: float
    verb_accuracy: float


def probe_leak(features: Tensor, verbs: Tensor, objects: Tensor, images: Tensor) -> Leak:
    """Probe S samples, each a pair with one true verb.

    The images are split 3:1:1 into training, validation (for early stopping) and test.
    Splitting by image keeps all the verbs of a pair in one part.

    Args:
        features: (S, D). The others are (S,) indices.
    """
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        kept = torch.randperm(len(verbs))[:MAX_SAMPLES]
        features = features[kept].float()
        verbs = verbs[kept]
        objects = objects[kept]
        fold = images[kept].unique(return_inverse=True)[1] % 5
        train = (fold < 3).nonzero()[:, 0]
        val = (fold == 3).nonzero()[:, 0]
        test = (fold == 4).nonzero()[:, 0]

        counts = torch.full((int(verbs.max()) + 1, int(objects.max()) + 1), 0.01)
        counts.index_put_((verbs[train], objects[train]), torch.ones(len(train)), accumulate=True)
        prior = counts.log()[verbs]
        # Standardize each channel, so that a leak at a small scale is found too.
        scaled = (features - features[train].mean(0)) / (features[train].std(0) + 1e-6)
        inputs = torch.cat([scaled.clamp(-10, 10), F.one_hot(verbs).float()], dim=1)
        logits = prior + _fitted_logits(inputs, prior, objects, train, val)

    truth = objects[test]
    gain = F.cross_entropy(prior[test], truth) - F.cross_entropy(logits[test], truth)
    accuracy = 100 * (logits[test].argmax(1) == truth).float().mean()
    verb_accuracy = 100 * (prior[test].argmax(1) == truth).float().mean()
    return Leak(gain.item(), accuracy.item(), verb_accuracy.item())


def _fitted_logits(
    inputs: Tensor, prior: Tensor, objects: Tensor, train: Tensor, val: Tensor
) -> Tensor:
    """Train a residual on top of the prior's logits, and return it at its best validation step."""
    last = nn.Linear(HIDDEN_CHANNELS, prior.shape[1], bias=False)
    nn.init.zeros_(last.weight)
    probe = nn.Sequential(nn.Linear(inputs.shape[1], HIDDEN_CHANNELS), nn.ReLU(), last)
    optimizer = torch.optim.AdamW(probe.parameters(), lr=3e-3, weight_decay=0.1)

    def loss(rows: Tensor) -> Tensor:
        return F.cross_entropy(prior[rows] + probe(inputs[rows]), objects[rows])

    best_loss = torch.inf
    best_logits = torch.zeros_like(prior)
    for step in range(STEPS + 1):
        with torch.no_grad():
            if step % 20 == 0 and (current := loss(val).item()) < best_loss:
                best_loss = current
                best_logits = probe(inputs)
        optimizer.zero_grad()
        loss(train[torch.randint(len(train), (BATCH_SIZE,))]).backward()
        optimizer.step()
    return best_logits
