"""`mmhoi.adg` in a plain PyTorch classifier whose input holds the label and a shortcut.

Each seed draws a problem: 4 to 10 labels and as many domains, with each label seen in 2 or 3
domains. The input is a faint code of the label beside a strong code of the domain, plus noise.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.adg import ADGKLD, CADGJSD, CADGKLD, Adversary, DeepC
from mmhoi.cli.tables import print_table
from mmhoi.evaluation.comparison import Estimate

CODE_CHANNELS = 16
CHANNELS = 64
STEPS = 600
BATCH_SIZE = 128
MakeAdversary = Callable[[int, Tensor], Adversary]

ADVERSARIES: dict[str, MakeAdversary] = {
    "deepc": DeepC,
    "adg_kld": ADGKLD,
    "cadg_kld": CADGKLD,
    "cadg_jsd": CADGJSD,
    "cadg_jsd_no_clipping": partial(CADGJSD, weight=2),
    "cadg_jsd_no_normalize": partial(CADGJSD, normalize=False),
    "cadg_jsd_no_norm_penalty": partial(CADGJSD, norm_penalty=0),
    "cadg_jsd_no_hidden": partial(CADGJSD, hidden=()),
}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, lr=1e-3, fused=True),
    "fast_adam": partial(torch.optim.Adam, lr=1e-2, betas=(0.5, 0.999), fused=True),
    "sgd": partial(torch.optim.SGD, lr=0.03, momentum=0.9, fused=True),
}


class Samples(NamedTuple):
    """(S, D) inputs, with their (S,) labels and domains."""

    inputs: Tensor
    labels: Tensor
    domains: Tensor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="adam")
    parser.add_argument("--adversary-optimizer", choices=OPTIMIZERS, default="adam")
    parser.add_argument("--models", nargs="+", choices=ADVERSARIES, default=list(ADVERSARIES))


def run(args: argparse.Namespace) -> dict[str, dict[str, float]]:
    models = {"plain": None, **{name: ADVERSARIES[name] for name in args.models}}
    scores = {
        name: np.array([accuracies(seed, make, args) for seed in range(args.seeds)]).T
        for name, make in models.items()
    }
    rows = []
    for name, (seen, unseen) in scores.items():
        gain = Estimate.of(unseen - scores["plain"][1]).as_difference()
        rows.append((name, Estimate.of(seen).as_score(), Estimate.of(unseen).as_score(), gain))
    print_table(("Model", "Seen", "Unseen", "Gain (95% CI)"), rows)
    return {
        name: {"seen": seen.mean(), "unseen": unseen.mean()}
        for name, (seen, unseen) in scores.items()
    }


def draw_problem() -> tuple[Tensor, Samples, Samples, Samples]:
    """Return which pairs are seen, training samples, and test samples of seen and unseen pairs."""
    classes = int(torch.randint(4, 11, ()))
    offsets = (torch.arange(classes) - torch.arange(classes)[:, None]) % classes
    seen = offsets < torch.randint(2, 4, ())
    label_codes = torch.randn(classes, CODE_CHANNELS) * torch.empty(()).uniform_(0.5, 1)
    domain_codes = torch.randn(classes, CODE_CHANNELS) * torch.empty(()).uniform_(1, 3)

    def draw(pairs: Tensor) -> Samples:
        labels, domains = pairs.nonzero()[torch.randint(int(pairs.sum()), (4000,))].T
        codes = torch.cat([label_codes[labels], domain_codes[domains]], dim=1)
        return Samples(codes + torch.randn_like(codes), labels, domains)

    return seen, draw(seen), draw(seen), draw(~seen)


def accuracies(
    seed: int, make_adversary: MakeAdversary | None, args: argparse.Namespace
) -> list[float]:
    """Train a classifier, and return its accuracy on seen and on unseen pairs, in percent."""
    torch.manual_seed(seed)
    seen, train, *tests = draw_problem()
    body = nn.Sequential(
        nn.Linear(2 * CODE_CHANNELS, CHANNELS), nn.ReLU(), nn.Linear(CHANNELS, CHANNELS), nn.ReLU()
    )
    model = nn.Sequential(body, nn.Linear(CHANNELS, len(seen)))
    batches = torch.randint(len(train.labels), (STEPS, BATCH_SIZE))
    adversary = make_adversary(CHANNELS, seen.float()) if make_adversary else None
    optimizers = [OPTIMIZERS[args.optimizer](model.parameters())]
    if adversary:
        optimizers.append(OPTIMIZERS[args.adversary_optimizer](adversary.parameters()))
    for rows in batches:
        features = body(train.inputs[rows])
        loss = F.cross_entropy(model[1](features), train.labels[rows])
        if adversary:
            loss = loss + adversary(features, train.labels[rows], train.domains[rows])
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    correct = [model(test.inputs).argmax(dim=1) == test.labels for test in tests]
    return [100 * hits.float().mean().item() for hits in correct]
