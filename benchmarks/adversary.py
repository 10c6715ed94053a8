"""The time of a full-size CADG-JSD iteration, divided by that of a baseline iteration."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.full_size import training_iteration
from benchmarks.timing import DEVICE, median_seconds


def run(args: argparse.Namespace) -> dict[str, float | str]:
    with TemporaryDirectory() as plain_dir, TemporaryDirectory() as adversarial_dir:
        _, plain = training_iteration("baseline_r50.py", Path(plain_dir))
        _, adversarial = training_iteration("cadg_jsd_r50.py", Path(adversarial_dir))
        baseline, cadg_jsd = median_seconds(plain, adversarial, repeats=25)
    return {
        "ratio": cadg_jsd / baseline,
        "baseline_seconds": baseline,
        "cadg_jsd_seconds": cadg_jsd,
        "device": str(DEVICE),
    }
