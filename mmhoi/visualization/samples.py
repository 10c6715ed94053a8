"""A dataset's samples after its pipeline, as scenes for the page of `mmhoi browse`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.io.images import read_image
from mmhoi.visualization.browse import Scene
from mmhoi.visualization.pages import Page, PageImage


def sample_scenes(page: Page, dataset: HOIDataset, seed: int) -> Iterator[Scene]:
    """Yield each image as the pipeline leaves it, with the pairs that have a positive label."""
    seeds = np.random.RandomState(seed).randint(2**31, size=len(dataset)).tolist()
    for index in range(len(dataset)):
        item = dataset[index, seeds[index]]
        sample = item["data_samples"]
        boxes = np.asarray(sample.instances.bboxes)
        pairs = sample.pairs
        url = None
        height, width = map(int, sample.img_shape)
        size_note = f"{width} x {height} pixels" if "inputs" in item else "No pixels"
        if "inputs" in item:
            url = page.add_pixels(item["inputs"].permute(1, 2, 0).clamp(0, 255).byte().numpy())
        elif np.array_equal(boxes, sample.ori_boxes) and Path(sample.img_path).is_file():
            url = page.add_pixels(read_image(sample.img_path, sample.apply_exif))
        rows, verbs = np.nonzero(pairs.positive)
        yield Scene(
            image=PageImage(sample.file_name, width or 1, height or 1, url),
            boxes=boxes,
            labels=np.asarray(sample.instances.labels),
            interactions=np.column_stack([pairs.indices[rows], verbs, pairs.ignored[rows, verbs]]),
            note=f"{size_note}; positive pairs: {len(set(rows)):,} of {len(pairs.indices):,}",
        )
