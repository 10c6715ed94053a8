"""The memory that a loader's worker holds for itself, at one and ten times HICO-DET. Linux only."""

import argparse
import gc
import re
from pathlib import Path
from typing import Any
from unittest.mock import patch

from torch.utils.data import DataLoader

from benchmarks import data_root
from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.datasets.sources import AnnotationSource
from mmhoi.formats import cached_annotations
from mmhoi.structures.annotations import ARRAY_FIELDS, Annotations

READ = 40_000  # Images, spread evenly, so that every page of the annotations is touched.


def run(args: argparse.Namespace) -> dict[str, Any]:
    whole = cached_annotations(data_root() / "hico_20160224_det/anno_bbox.mat")
    result = {}
    for copies in (1, 10):
        annotations = Annotations.concatenate([whole] * copies)
        with patch.object(AnnotationSource, "load", return_value={"all": annotations}):
            dataset = HOIDataset([{"_scope_": "mmhoi", "type": "PackHOIInputs"}], ann_file="")
        gc.collect()
        batch = list(range(0, len(dataset), max(len(dataset) // READ, 1)))
        chunks = [batch[start : start + 100] for start in range(0, len(batch), 100)]
        loader = DataLoader(
            dataset,
            batch_sampler=chunks,
            num_workers=1,
            collate_fn=_private_mb,
            multiprocessing_context="fork",
        )
        result[f"worker_mb_{copies}x"] = max(loader)
        size = sum(getattr(annotations, name).nbytes for name in ARRAY_FIELDS)
        result[f"annotations_mb_{copies}x"] = size / 1e6
    return {"ratio": result["worker_mb_10x"] / result["worker_mb_1x"], **result}


def _private_mb(_: object) -> float:
    (kilobytes,) = re.findall(r"Private_Dirty: +(\d+)", Path("/proc/self/smaps_rollup").read_text())
    return int(kilobytes) / 1e3
