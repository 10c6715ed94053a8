"""A model that detects coloured rectangles and embeds their colours, and archives for it."""

import zlib
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from mmhoi.perception import BoxDetector, Detections, Encoder
from mmhoi.perception.crops import CropLimits
from mmhoi.registry import MODELS
from mmhoi.structures.instances import Instances
from tests.export_makers import CLASSES, save_model
from tests.model_makers import make_model

WIDTH = 16
RED, BLUE = (0, 0, 250), (250, 0, 0)


@MODELS.register_module()
class RectangleDetector(BoxDetector):
    """A bright rectangle is a person, and one that is wider than high a gear."""

    classes = CLASSES.objects
    images = 0  # How many it has seen.

    def forward(self, images):
        RectangleDetector.images += len(images)
        return [Detections(self.find(image)) for image in images]

    def find(self, image):
        stats = cv2.connectedComponentsWithStats(np.uint8(image.max(axis=2) > 100))[2][1:, :4]
        names = ["gear" if width > height else "person" for width, height in stats[:, 2:]]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]])
        return Instances.from_boxes(boxes, np.array([self.classes.index(name) for name in names]))


@MODELS.register_module()
class ColourEncoder(Encoder):
    crop_size = 8
    pools_patches = True

    def __init__(self, seed=0):
        super().__init__()
        self.seed = seed
        self.channels = {"crop": WIDTH}
        self.crop_limits = CropLimits(None, 0)

    def fingerprint(self):
        return f"colours {self.seed}"

    def embed_crops(self, crops):
        weights = torch.from_numpy(np.random.default_rng(self.seed).normal(size=(3, WIDTH)))
        return (crops.flatten(1, 2) / 100 @ weights.float().to(crops.device)).cos()

    def pool(self, patches, masks):
        return F.normalize(masks @ patches)

    def embed_captions(self, captions):
        seeds = (zlib.crc32(caption.encode()) for caption in captions)
        vectors = [1 + np.random.default_rng(seed).normal(size=WIDTH) for seed in seeds]
        return torch.tensor(np.array(vectors)).float()


def save_colour_model(path, seed=0):
    torch.manual_seed(0)
    config = dict(
        detector=dict(type="RectangleDetector"),
        encoder=dict(type="ColourEncoder", seed=seed),
        head=dict(type="LanguageHead", channels=16, fusion=dict(usual_match=0, runner_up=0.7)),
        valid_only=True,
        box_score_power=0,
    )
    return save_model(make_model(config, CLASSES).eval(), path)


def scene(*colours, gear=True):
    """Each colour is a person, who has a gear beside them."""
    image = np.zeros((64, 48 * max(len(colours), 2), 3), np.uint8)
    for number, colour in enumerate(colours):
        left = 48 * number + 6
        image[8:56, left : left + 16] = colour
        image[30:36, left + 20 : left + 32] = 200 * gear
    return image


def random_scene(seed):
    random = np.random.default_rng(seed)
    colours = random.integers(0, 256, (random.integers(1, 4), 3))
    colours[:, seed % 3] |= 128
    return scene(*colours, gear=seed % 4 > 0)


def save(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(cv2.imencode(".png", image)[1])


def write_archive(folder, count, first=0):
    for seed in range(first, first + count):
        save(random_scene(seed), Path(folder, f"{seed}.png"))
