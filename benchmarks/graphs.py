"""Made-up instances with features, at the size of HICO-DET's graphs."""

import numpy as np

from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import batch_of
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.vocabulary import Vocabulary

SHAPE = (480, 640)
VOCABULARY = Vocabulary(
    objects=tuple(f"object {n}" for n in range(80)),
    verbs=tuple(f"verb {n}" for n in range(117)),
    subjects=(0,),
    combinations=tuple((verb, verb % 80) for verb in range(117)),
)


def random_instances(nodes: int, random: np.random.Generator, channels: int = 1024) -> Instances:
    """Return instances of which a quarter, rounded up, are people; the rest have any class."""
    corners = random.uniform(0, 240, (nodes, 2))
    boxes = np.hstack([corners, corners + random.uniform(20, 240, (nodes, 2))]).astype(np.float32)
    labels = np.where(np.arange(nodes) < nodes / 4, 0, random.integers(1, 80, nodes))
    features = random.random((nodes, channels), np.float32)
    return Instances(boxes, labels, np.ones(nodes, np.float32), {"box": features})


def graph_batch(graphs: list[Instances], random: np.random.Generator) -> HOIBatch:
    """Pair each person with every other node, and draw the labels."""
    samples = []
    for found in graphs:
        pairs = Pairing(VOCABULARY)(found.labels)
        positive = random.random((len(pairs), len(VOCABULARY.verbs))) < 0.01
        results = {"file_name": "", "img_shape": SHAPE, "instances": found, "bboxes": found.boxes}
        labels = {"pairs": pairs, "positive": positive, "ignored": np.zeros_like(positive)}
        samples.append(PackHOIInputs()(results | labels)["data_samples"])
    return batch_of(samples)
