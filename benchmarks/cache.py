"""Loading's share of a cached VS-GAT epoch, and memory at four times the images."""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.full_size import quiet_runner
from benchmarks.graphs import SHAPE, VOCABULARY, random_instances
from mmhoi.perception.cache import SHARD_IMAGES, CachedInstances, as_arrays
from mmhoi.perception.shards import Shards, digest

IMAGES = (1024, 4096)


def run(args: argparse.Namespace) -> dict[str, Any]:
    # Each size runs in a new process, so that the peaks are its own.
    results = []
    for images in IMAGES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results.append(pool.submit(_epoch, images).result())
    small, large = results
    return {
        "ratio": large["loading"] / large["epoch"],
        "epoch_seconds": large["epoch"],
        "loading_seconds": large["loading"],
        **{f"peak_mb_{n}_images": one["peak"] for n, one in zip(IMAGES, results, strict=True)},
        **{f"cache_mb_{n}_images": one["disk"] for n, one in zip(IMAGES, results, strict=True)},
        "memory_ratio": large["peak"] / small["peak"],
    }


def _epoch(images: int) -> dict[str, float]:
    """Train the shipped config for an epoch with no workers, so that no loading is hidden."""
    import resource  # Not on Windows.

    with TemporaryDirectory() as name:
        folder = Path(name)
        cache = _filled_cache(folder, images)
        options = {
            "data": {"data_root": name, "ann_file": "a.json", "subset": None, "split": None},
            "model": {"detector": None, "detector_checkpoint": None, "word_channels": 300},
            "model.head.feature_channels": 1024,
            "train_dataloader.num_workers": 0,
            "train_dataloader.dataset.instances": "annotated_boxes",  # Until the cache is put in.
        }
        runner = quiet_runner("vsgat_r50.py", folder, **options)
        runner.train_dataloader.dataset.cached = CachedInstances(cache)
        wrappers = runner.build_optim_wrapper(runner.optim_wrapper)
        batches, loading, start = iter(runner.train_dataloader), 0.0, time.perf_counter()
        for _ in range(images // runner.global_batch):
            before = time.perf_counter()
            data = next(batches)
            loading += time.perf_counter() - before
            runner.model.train_step(data, wrappers)["loss"].item()
        return {
            "epoch": time.perf_counter() - start,
            "loading": loading,
            "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
            "disk": sum(shard.stat().st_size for shard in cache.files) / 1e6,
        }


def _filled_cache(folder: Path, images: int) -> Shards:
    """Write graphs of 16 nodes, and annotations in which two of them interact."""
    random = np.random.default_rng(0)
    cache = Shards(folder, [digest(str(n)) for n in range(images)])
    boxes = []
    for start in range(0, images, SHARD_IMAGES):
        found = [random_instances(16, random) for _ in range(SHARD_IMAGES)]
        cache.add({n: as_arrays(one, SHAPE) for n, one in enumerate(found, start)})
        boxes += [(one.boxes[n].tolist(), int(one.labels[n])) for one in found for n in (0, -1)]
    data = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(images)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(VOCABULARY.objects)],
        "verbs": [{"id": n, "name": name} for n, name in enumerate(VOCABULARY.verbs)],
        "annotations": [
            {"id": n, "image_id": n // 2, "category_id": label, "bbox": [x, y, x2 - x, y2 - y]}
            for n, ((x, y, x2, y2), label) in enumerate(boxes)
        ],
        "interactions": [
            {"subject_id": 2 * n, "object_id": 2 * n + 1, "verb_id": n % 117} for n in range(images)
        ],
    }
    (folder / "a.json").write_text(json.dumps(data), encoding="utf-8")
    cache.refresh()
    return cache
