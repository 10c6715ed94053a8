"""One added term and one backward pass give each player its own gradient."""

import copy
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmhoi.adg import ADGKLD, CADGJSD, CADGKLD, DeepC
from mmhoi.errors import InputError
from tests.commands import ROOT

KINDS = (ADGKLD, CADGKLD, CADGJSD, DeepC)
COUNTS = torch.tensor([[5, 3, 0], [1, 4, 2]])
every_kind = pytest.mark.parametrize("kind", KINDS)


class Classifier(nn.Module):
    task_samples = 12  # The mean over the ranks.

    def __init__(self, kind, **settings):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Linear(6, 8)
        self.output = nn.Linear(8, 2)
        self.adg = kind(8, COUNTS, **settings)
        for weight in self.adg.parameters():  # A discriminator at 0 passes no gradient on.
            nn.init.normal_(weight, std=0.3)

    def forward(self, inputs, verbs, objects):
        features = self.body(inputs).tanh()
        task_loss = F.cross_entropy(self.output(features), verbs, reduction="sum")
        return task_loss / self.task_samples + self.adg(features, verbs, objects)


def make_batch(size=12):
    generator = torch.Generator().manual_seed(1)
    verbs, objects = COUNTS.nonzero()[torch.randint(5, (size,), generator=generator)].T
    return torch.randn(size, 6, generator=generator), verbs, objects


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: weight.grad.clone() for name, weight in model.named_parameters()}


def printed_value(kind, logits, verbs, objects):
    """Equations 6, 12, 15 and 25, one sample at a time."""
    total = 0
    for row, verb, obj in zip(logits, verbs, objects, strict=True):
        if kind is CADGJSD:
            shares = COUNTS[verb] / COUNTS[verb].sum()
            total += row[obj].sigmoid().log() + (shares * (1 - row.sigmoid()).log()).sum()
        else:
            weight = COUNTS.sum() / (5 * COUNTS[verb, obj]) if kind is DeepC else 1
            total += weight * row.softmax(0)[obj].log()
    return total / len(logits)


@every_kind
def test_one_backward_pass_gives_the_two_gradients_of_the_printed_game(kind):
    printed = dict(weight=7, hidden=(), normalize=False, norm_penalty=0)
    model = Classifier(kind, **printed, **({} if kind is CADGJSD else {"add_prior": False}))
    inputs, verbs, objects = make_batch()
    actual = gradients(model, model(inputs, verbs, objects))

    features = model.body(inputs).tanh()
    value = printed_value(kind, model.adg.discriminator(features, verbs), verbs, objects)
    network_loss = F.cross_entropy(model.output(features), verbs) + 7 * value
    for name, weight in model.named_parameters():
        loss = -value if name.startswith("adg.") else network_loss
        (expected,) = torch.autograd.grad(loss, weight, retain_graph=True)
        torch.testing.assert_close(actual[name], expected)


@pytest.mark.parametrize(
    ("kind", "weight"), [(ADGKLD, 0.5), (CADGKLD, 1), (CADGJSD, 2), (DeepC, 1)]
)
def test_the_default_is_a_fixed_weight_but_for_samples_whose_leak_is_clipped(kind, weight):
    _, verbs, objects = make_batch(2000)
    features = torch.randn(2000, 8, requires_grad=True)
    rows = {}
    for name, settings in dict(default={}, fixed=dict(weight=weight)).items():
        adversary = Classifier(kind, norm_penalty=0, **settings).adg
        (rows[name],) = torch.autograd.grad(adversary(features, verbs, objects), features)
    logits = adversary.discriminator(F.layer_norm(features, [8]), verbs)
    gain = adversary.value(logits, verbs, objects) - adversary.blind_value(verbs, objects)
    clipped = gain.abs() > 0.5 if kind is CADGJSD else gain < -1
    assert kind is not CADGJSD or gain.max() > 0.5
    assert 0 < clipped.sum() < 2000 and not rows["default"][clipped].any()
    torch.testing.assert_close(rows["default"][~clipped], rows["fixed"][~clipped])


def test_strength_scales_only_the_networks_gradient():
    _, verbs, objects = make_batch()
    features = torch.randn(12, 8, requires_grad=True)
    found = []
    for strength in (1, 3):
        adversary = Classifier(CADGJSD, strength=strength, norm_penalty=0).adg
        weights = [features, *adversary.parameters()]
        found.append(torch.autograd.grad(adversary(features, verbs, objects), weights))
    torch.testing.assert_close(found[1], (3 * found[0][0], *found[0][1:]))


@every_kind
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_keeps_the_players_apart(kind, dtype):
    model = Classifier(kind, weight=2)
    batch = make_batch()
    expected = gradients(model, model(*batch))
    with torch.autocast("cpu", dtype):
        loss = model(*batch)
    assert loss.dtype == torch.float32
    for name, gradient in gradients(model, loss).items():
        assert (gradient - expected[name]).norm() < 0.15 * expected[name].norm(), name


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_model_of_another_dtype(dtype):
    inputs, verbs, objects = make_batch()
    model = Classifier(CADGJSD)
    expected = model(inputs, verbs, objects).item()
    model.to(dtype)
    features = model.body(inputs.to(dtype)).tanh()
    task_loss = F.cross_entropy(model.output(features), verbs)
    loss = task_loss + model.adg(features, verbs.int(), objects.int())
    assert loss.item() == pytest.approx(expected, rel=0.05)


@every_kind
def test_it_compiles_to_one_graph_with_the_same_gradients(kind):
    model = Classifier(kind)
    batch = make_batch()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(gradients(model, compiled(*batch)), gradients(model, model(*batch)))


@every_kind
def test_an_empty_batch_gives_zero_and_reaches_every_weight(kind):
    model = Classifier(kind)
    loss = model(*make_batch(0))
    assert loss == 0 and not any(gradient.any() for gradient in gradients(model, loss).values())


def test_accumulating_with_a_count_equals_one_batch():
    adversary = Classifier(CADGJSD).adg
    _, verbs, objects = make_batch()
    features = torch.randn(12, 8)
    halves = (slice(0, 5), slice(5, 12))
    parts = [adversary(features[rows], verbs[rows], objects[rows], count=12) for rows in halves]
    torch.testing.assert_close(sum(parts), adversary(features, verbs, objects))


def test_it_can_be_copied_after_a_step():
    model = Classifier(CADGJSD)
    model(*make_batch()).backward()
    assert copy.deepcopy(model).adg.divergence == model.adg.divergence


def run_rank(rank, folder):
    """Both ranks split each batch unevenly; in the second, one rank has no sample."""
    rank = int(rank)
    address = Path(folder, "store").as_uri()
    torch.distributed.init_process_group("gloo", address, rank=rank, world_size=2)
    found = []
    for kind in KINDS:
        model = Classifier(kind)
        model.task_samples = 6
        replica = nn.parallel.DistributedDataParallel(model)
        for cut in (5, 0):
            rows = slice(cut, None) if rank else slice(cut)
            found.append(gradients(model, replica(*(column[rows] for column in make_batch()))))
    torch.save(found, Path(folder, f"{rank}.pth"))


def test_two_ranks_give_one_ranks_gradients(tmp_path):
    code = "import sys; from tests.adg.test_adversary import run_rank; run_rank(*sys.argv[1:])"
    ranks = [subprocess.Popen([sys.executable, "-c", code, n, tmp_path], cwd=ROOT) for n in "01"]
    assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    models = [Classifier(kind) for kind in KINDS]
    expected = [gradients(model, model(*make_batch())) for model in models for _ in range(2)]
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pth"), expected)


def test_it_imports_nothing_of_openmmlab():
    code = "import sys, mmhoi.adg; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"mmengine", "mmcv", "mmdet"} & set(modules)


@pytest.mark.parametrize("counts", [COUNTS.tolist(), COUNTS.numpy(), COUNTS / COUNTS.sum()])
def test_counts_may_be_lists_arrays_or_shares(counts):
    samples = (torch.ones(12, 8), *make_batch()[1:])
    torch.testing.assert_close(DeepC(8, counts)(*samples), DeepC(8, COUNTS)(*samples))


@every_kind
@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (None, "not NoneType"),
        (np.zeros((2, 3)), "all are zero"),
        ([[], []], "all are zero"),
        ([4, 2], r"its shape is \(2,\)"),
        ([[1, -1]], "negative or not finite"),
        ([[1, math.nan]], "negative or not finite"),
    ],
)
def test_bad_counts_are_refused(kind, counts, message):
    with pytest.raises(InputError, match=message):
        kind(8, counts)


def test_counts_that_leave_nothing_to_hide_are_reported():
    with pytest.warns(UserWarning, match="no verb occurs with two objects"):
        CADGJSD(8, torch.eye(3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(weight=1, strength=2), "either weight or strength"),
        (dict(weight=-1), "0 or more"),
        (dict(strength=math.nan), "finite"),
        (dict(verb_vectors=torch.ones(3, 4)), "2 classes need as many word vectors"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        CADGJSD(8, COUNTS, **settings)


def test_samples_of_the_wrong_shape_are_refused():
    adversary = CADGJSD(8, COUNTS)
    inputs, verbs, objects = make_batch()
    with pytest.raises(InputError, match=r"shape \(S, 8\), not \(12, 6\)"):
        adversary(inputs, verbs, objects)
    with pytest.raises(InputError, match="verbs must hold one integer"):
        adversary(torch.ones(12, 8), F.one_hot(verbs), objects)
    with pytest.raises(InputError, match="objects must hold one integer"):
        adversary(torch.ones(12, 8), verbs, objects.float())
