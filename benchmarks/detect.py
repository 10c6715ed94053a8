"""All of `mmhoi detect` with the layout model, over the time inside MMDetection's detector."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from matplotlib.cbook import get_sample_data

from benchmarks import data_root
from benchmarks.timing import DEVICE
from mmhoi.apis import HOIInferencer
from mmhoi.perception.detectors import MMDetDetector
from mmhoi.perception.detectors.building import PinnedDetector

PHOTOGRAPHS = 12


def run(args: argparse.Namespace) -> dict[str, Any]:
    sample = str(get_sample_data("grace_hopper.jpg", asfileobj=False))
    photographs: list[Any] = sorted(data_root().glob("v-coco/images/**/*.jpg"))[:PHOTOGRAPHS] or [
        sample
    ]
    inferencer = HOIInferencer("layout")
    pinned = inferencer.model.detector
    assert isinstance(pinned, PinnedDetector) and isinstance(pinned.loaded, MMDetDetector)
    detector, inside = pinned.loaded.model, []
    test_step = detector.test_step

    def timed_step(data: Any) -> Any:
        start = time.perf_counter()
        result = test_step(data)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        inside.append(time.perf_counter() - start)
        return result

    def ratio(pictures: bool) -> float:
        inside.clear()
        start = time.perf_counter()
        for _ in range(PHOTOGRAPHS // len(photographs)):
            inferencer(photographs, out_dir=Path(folder), pictures=pictures)
        return (time.perf_counter() - start) / sum(inside)

    with TemporaryDirectory() as folder, patch.object(detector, "test_step", timed_step):
        inferencer(sample, out_dir=Path(folder))
        return {
            "ratio": ratio(pictures=True),
            "ratio_without_pictures": ratio(pictures=False),
            "detector_seconds_per_image": sum(inside) / len(inside),
            "distinct_photographs": len(photographs),
            "device": str(DEVICE),
        }
