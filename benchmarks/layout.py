"""The shipped layout model and Frequency on the annotated pairs of HICO-DET's test set."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.full_size import quiet_runner
from mmhoi.checkpoint.paths import LAYOUT_CHECKPOINT

FREQUENCY = {"model.head": {"_delete_": True, "type": "FrequencyHead"}, "model.word_vectors": None}


def run(args: argparse.Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as name:
        shipped = {"load_from": str(LAYOUT_CHECKPOINT), "test_only": True}
        scores = quiet_runner("layout/vsgat.py", Path(name), **shipped).test()
        frequency = quiet_runner("layout/vsgat.py", Path(name), **FREQUENCY).test()
    return {
        **scores,
        **{f"frequency/{key}": frequency[f"hico/{key}"] for key in ("full", "rare", "non_rare")},
        "checkpoint_mb": LAYOUT_CHECKPOINT.stat().st_size / 1e6,
    }
