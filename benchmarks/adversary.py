"""A full-size CADG-JSD iteration over a baseline iteration."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.full_size import training_iteration
from benchmarks.timing import DEVICE, median_seconds


def run(args: argparse.Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as one, TemporaryDirectory() as two:
        _, plain = training_iteration("baseline_r50.py", Path(one))
        _, adversarial = training_iteration("cadg_jsd_r50.py", Path(two))
        baseline, cadg_jsd = median_seconds(plain, adversarial, repeats=25)
    return {
        "ratio": cadg_jsd / baseline,
        "baseline_seconds": baseline,
        "cadg_jsd_seconds": cadg_jsd,
        "device": str(DEVICE),
    }
