"""The example of docs/adg.md, run as it is printed."""

import re

import torch

from tests.commands import ROOT

ADDED_TERM = " + adg(features, labels, domains)"


def unseen_accuracy(code, seed, capsys):
    torch.manual_seed(seed)
    exec(code, {})
    return 100 * float(capsys.readouterr().out.split()[-1])


def test_the_added_term_raises_accuracy_on_unseen_pairs_by_15_points(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/adg.md").read_text(), re.DOTALL)
    assert code.count("\n") < 30 and code.count(ADDED_TERM) == 1
    plain = code.replace(ADDED_TERM, "")
    gains = [
        unseen_accuracy(code, seed, capsys) - unseen_accuracy(plain, seed, capsys)
        for seed in range(5)
    ]
    assert sum(gains) / 5 >= 15, gains
