"""What a dataset feeds a model, as scenes for the page of `mmhoi browse`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.io.images import read_image
from mmhoi.visualization.browse import Scene
from mmhoi.visualization.pages import Page, Picture


def fed_scenes(page: Page, dataset: HOIDataset, seed: int) -> Iterator[Scene]:
    """Yield each image as the pipeline leaves it, with the pairs that have a positive label."""
    seeds = np.random.RandomState(seed).randint(2**31, size=len(dataset)).tolist()
    for image in range(len(dataset)):
        item = dataset[image, seeds[image]]
        sample, address = item["data_samples"], None
        boxes, pairs = np.asarray(sample.instances.bboxes), sample.pairs
        height, width = map(int, sample.img_shape)
        fed = f"{width} x {height} pixels" if "inputs" in item else "No pixels"
        if "inputs" in item:
            address = page.add_pixels(item["inputs"].permute(1, 2, 0).clamp(0, 255).byte().numpy())
        elif np.array_equal(boxes, sample.ori_boxes) and Path(sample.img_path).is_file():
            address = page.add_pixels(read_image(sample.img_path, sample.apply_exif))
        rows, verbs = np.nonzero(pairs.positive)
        yield Scene(
            picture=Picture(sample.file_name, width or 1, height or 1, address),
            boxes=boxes,
            labels=np.asarray(sample.instances.labels),
            links=np.column_stack([pairs.indices[rows], verbs, pairs.ignored[rows, verbs]]),
            note=f"{fed}; positive pairs: {len(set(rows)):,} of {len(pairs.indices):,}",
        )
