"""How much a pair feature gives away about the object, beyond what the verb tells."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MAX_SAMPLES = 20_000
STEPS, BATCH, HIDDEN = 400, 256, 128


class Leak(NamedTuple):
    """A fresh classifier against guessing from the verb alone, on samples that neither saw.

    Attributes:
        nats: How much lower its cross-entropy is: an estimate, from below, of the mutual
            information of feature and object given the verb. 0 is no leak.
        accuracy: Its share of right answers, in percent.
        verb_accuracy: That of the verb's commonest object.
    """

    nats: float
    accuracy: float
    verb_accuracy: float


def probe_leak(features: Tensor, verbs: Tensor, objects: Tensor, images: Tensor) -> Leak:
    """Probe S samples, each a pair with one true verb.

    Three fifths of the images fit the probe, one chooses when it stops, and one scores it.
    Dividing by image keeps a pair's several verbs on one side.

    Args:
        features: (S, D). The others are (S,) indices.
    """
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        kept = torch.randperm(len(verbs))[:MAX_SAMPLES]
        features, verbs, objects = features[kept].float(), verbs[kept], objects[kept]
        fold = images[kept].unique(return_inverse=True)[1] % 5
        fit, stop, held_out = (rows.nonzero()[:, 0] for rows in (fold < 3, fold == 3, fold == 4))

        counts = torch.full((int(verbs.max()) + 1, int(objects.max()) + 1), 0.01)
        counts.index_put_((verbs[fit], objects[fit]), torch.ones(len(fit)), accumulate=True)
        prior = counts.log()[verbs]
        # Each channel is brought to one scale, so that a faint leak counts as a loud one.
        scaled = (features - features[fit].mean(0)) / (features[fit].std(0) + 1e-6)
        inputs = torch.cat([scaled.clamp(-10, 10), F.one_hot(verbs).float()], dim=1)
        logits = prior + _fitted_logits(inputs, prior, objects, fit, stop)

    truth = objects[held_out]
    gain = F.cross_entropy(prior[held_out], truth) - F.cross_entropy(logits[held_out], truth)
    right = [100 * (own[held_out].argmax(1) == truth).float().mean() for own in (logits, prior)]
    return Leak(gain.item(), right[0].item(), right[1].item())


def _fitted_logits(
    inputs: Tensor, prior: Tensor, objects: Tensor, fit: Tensor, stop: Tensor
) -> Tensor:
    """Return what the probe adds to the prior, at its best step. It starts by adding nothing."""
    last = nn.Linear(HIDDEN, prior.shape[1], bias=False)
    nn.init.zeros_(last.weight)
    probe = nn.Sequential(nn.Linear(inputs.shape[1], HIDDEN), nn.ReLU(), last)
    optimizer = torch.optim.AdamW(probe.parameters(), lr=3e-3, weight_decay=0.1)

    def loss(rows: Tensor) -> Tensor:
        return F.cross_entropy(prior[rows] + probe(inputs[rows]), objects[rows])

    best, added = torch.inf, torch.zeros_like(prior)
    for step in range(STEPS + 1):
        with torch.no_grad():
            if step % 20 == 0 and (current := loss(stop).item()) < best:
                best, added = current, probe(inputs)
        optimizer.zero_grad()
        loss(fit[torch.randint(len(fit), (BATCH,))]).backward()
        optimizer.step()
    return added
