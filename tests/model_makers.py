"""Small batches, detectors, datasets and configs."""

import json
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

from mmhoi import config_path, detector_config
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.datasets.scenes import OBJECTS, write_scenes
from mmhoi.datasets.transforms import PackHOIInputs
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.models import HOIDetector
from mmhoi.perception.detectors import MMDetDetector
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    objects=("person", "gear", "torque wrench"),
    verbs=("hold", "turn", "watch"),
    subjects=(0,),
    combinations=((0, 1), (0, 2), (1, 1), (2, 0), (2, 2)),
    train_counts=(6, 2, 4, 1, 3),
)
SCENE_CLASSES = ("person", *OBJECTS)
SMALL_THREE_BRANCH = dict(
    head=dict(type="ThreeBranchHead", channels=16, roi_size=4, mask_size=16, mask_channels=4),
    backbone=dict(module=dict(type="SmallBackbone", channels=8), stride=4),
)
SMALL_VSGAT = dict(head=dict(type="VSGATHead", channels=16, feature_channels=8), word_channels=6)
ANY_BOX = dict(subject_threshold=0, object_threshold=0, max_per_class=1, max_per_image=13)


def make_item(labels, seed=0, shape=(48, 64), boxes=None, vocabulary=VOCABULARY):
    """Return one image's packed input, with random pixels, boxes, features and labels."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 20, (len(labels), 2))
    if boxes is None:
        boxes = np.hstack([corners, corners + random.uniform(5, 25, corners.shape)])
    found = Instances(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(labels, np.int64),
        random.uniform(0.5, 1, len(labels)).astype(np.float32),
        {"box": random.random((len(labels), 8), np.float32)},
    )
    pairs = Pairing(vocabulary)(found.labels)
    valid = vocabulary.table(True, False).T[
        np.where(pairs[:, 1] < 0, -1, found.labels[pairs[:, 1]])
    ]
    return PackHOIInputs()(
        dict(
            file_name=f"{seed}.jpg",
            img=random.integers(0, 256, (*shape, 3), np.uint8),
            img_shape=shape,
            instances=found,
            bboxes=found.boxes,
            pairs=pairs,
            positive=valid & (random.random(valid.shape) < 0.7),
            ignored=np.zeros_like(valid),
        )
    )


def collate(*items):
    return {key: [item[key] for item in items] for key in items[0]}


def make_model(config, vocabulary=VOCABULARY, **settings):
    torch.manual_seed(0)
    model = HOIDetector(vocabulary=vocabulary.to_dict(), **{**config, **settings})
    if hasattr(model.network.head, "words"):
        model.network.head.words[:-1].normal_()
    return model


def small_detector(kind="faster_rcnn"):
    config = Config.fromfile(config_path("scenes/detector.py")).to_dict()["model"]
    if kind == "faster_rcnn":
        return config
    if kind == "retinanet":
        stock = detector_config("mmdet::_base_/models/retinanet_r50_fpn.py")
        stock["neck"].update(in_channels=[32, 64], out_channels=8, start_level=0)
        stock["bbox_head"].update(in_channels=8, feat_channels=8, stacked_convs=1)
    else:
        stock = detector_config("mmdet::detr/detr_r50_8xb2-150e_coco.py")
        stock["neck"]["in_channels"], config["backbone"]["out_indices"] = [64], (2,)
        stock["encoder"]["num_layers"] = stock["decoder"]["num_layers"] = 1
    return {**stock, "backbone": config["backbone"]}


def save_detector(path, config=None, classes=SCENE_CLASSES, seed=0):
    """Write a detector with random weights, as `DetectorRunner` would."""
    torch.manual_seed(seed)
    detector = MMDetDetector(config or small_detector(), classes)
    meta = dict(
        dataset_meta=dict(classes=classes), detector=detector.config, detector_scale=(96, 96)
    )
    torch.save(dict(meta=meta, state_dict=detector.model.state_dict()), path)
    return path


def write_uneven_scenes(folder, count):
    """Write scenes in which bystanders interact too, so that images differ in their pair counts."""
    write_scenes(folder, count)
    data = json.loads((folder / "annotations.json").read_text())
    for box in data["annotations"]:
        first = data["interactions"][box["image_id"] - 1]
        if box["id"] == first["object_id"] + 1:
            data["interactions"].append({**first, "subject_id": box["id"], "verb_id": 7})
    (folder / "annotations.json").write_text(json.dumps(data))
    return folder / "annotations.json"


def write_config(path, base, **settings):
    lines = [f"_base_ = ['mmhoi::{base}']", *(f"{k} = {v!r}" for k, v in settings.items())]
    Path(path).write_text("\n".join(lines))
    return path


def small_run(folder, images=12, base="scenes/cadg_jsd.py", **settings):
    """Write a config that trains in a second, and validates and tests on its training images."""
    annotations = write_uneven_scenes(folder / "scenes", images)
    source = dict(_delete_=True, type="HOIDataset", ann_file=annotations.name, split=None)
    source |= dict(data_root=str(annotations.parent), image_dir="")
    config = Config.fromfile(config_path(base))
    config.merge_from_dict(dict(data=source, allow_trained_images=True, custom_hooks=[]))
    for loader in filter(None, (config[f"{s}_dataloader"] for s in ("train", "val", "test"))):
        loader.batch_size = 2
        loader.dataset.pop("count", None)
    config.merge_from_dict({"train_cfg.max_iters": 4, "default_hooks.logger.interval": 1})
    config.merge_from_dict(settings)
    (folder / "config.json").write_text(json.dumps(config.to_dict()))
    return folder / "config.json"


def weights_of(work_dir):
    return read_checkpoint(Path(work_dir, "last_checkpoint"))["state_dict"]


def predictor_of(model):
    return Predictor(TorchBackend(model))
