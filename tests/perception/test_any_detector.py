"""Each kind of detector gives its library's own boxes, trains a head, and detects."""

import json
from pathlib import Path

import cv2
import mmdet
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.errors import InputError
from mmhoi.io.images import read_image
from mmhoi.models.checkpoint import model_from_checkpoint
from mmhoi.perception.detectors import TransformersDetector
from mmhoi.perception.detectors.building import DETR_CONFIG, DETR_WEIGHTS, build_detector
from tests.model_makers import ANY_BOX, small_run
from tests.perception.stock_detectors import STOCK, save_stock_detector, save_transformers_detector

ODD = cv2.resize(np.random.default_rng(0).integers(0, 256, (7, 9, 3), np.uint8), (101, 67))


def assert_same_boxes(found, boxes, labels, scores):
    assert len(labels) and found.instances.labels.tolist() == labels.tolist()
    np.testing.assert_allclose(found.instances.boxes, boxes, atol=1e-3)
    np.testing.assert_allclose(found.instances.scores, scores, atol=1e-5)


def train_and_detect(mmhoi, folder, **detector):
    """Return the record of a picture with odd sides, from the checkpoint alone."""
    model = dict(detector, word_channels=4, instances=ANY_BOX, head=dict(channels=8))
    settings = {"model": model, "train_cfg.max_iters": 1, "val_dataloader.batch_size": 3}
    mmhoi("train", small_run(folder, 3, "custom/vsgat.py", **settings), "--work-dir", "w")
    Path(detector["detector_checkpoint"]).rename("gone")
    cv2.imwrite("odd.png", ODD)
    options = ("--model", "w/last_checkpoint", "--threshold", 0, "--no-pictures")
    mmhoi("detect", "odd.png", "--out", "o", *options)
    return json.loads(Path("o/predictions.jsonl").read_text())


@pytest.mark.parametrize("name", STOCK)
def test_a_detector_of_mmdetection(mmhoi, tmp_path, name):
    from mmdet.apis import inference_detector

    config, weights, model = save_stock_detector(name, tmp_path)
    with DefaultScope.overwrite_default_scope("mmdet"):
        theirs = inference_detector(model, ODD).pred_instances.numpy()
    (ours,) = build_detector(config, weights)[0]([ODD])
    assert_same_boxes(ours, theirs.bboxes, theirs.labels, theirs.scores)

    record = train_and_detect(mmhoi, tmp_path, detector=config, detector_checkpoint=weights)
    assert record["instances"] and record["detector"].startswith(type(model).__name__)


@pytest.mark.parametrize("name", ["rtmdet", "yolox", "centernet"])
def test_a_scale_takes_effect_whatever_the_pipeline_pads(tmp_path, name):
    detector, _ = build_detector(*save_stock_detector(name, tmp_path)[:2], scale=(203, 134))
    shapes = []
    detector.model.backbone.register_forward_pre_hook(lambda _, x: shapes.append(x[0].shape[2:]))
    (found,) = detector([ODD])
    assert shapes == [(160, 224)]
    assert found.maps["box"](torch.tensor([[0.0, 0, 9, 9]])).shape[1:] == (
        detector.map_channels()["box"],
    )


def test_the_spare_keys_of_zoo_files_load_and_any_other_is_an_error(tmp_path):
    config, weights, _ = save_stock_detector("retinanet", tmp_path)
    checkpoint = torch.load(weights)
    spare = ("data_preprocessor.mean", "data_preprocessor.std", "ema_backbone_conv1_weight")
    checkpoint["state_dict"] |= dict.fromkeys(spare, torch.ones(3))
    torch.save(checkpoint, weights)
    assert build_detector(config, weights)[0].architecture == "RetinaNet"
    checkpoint["state_dict"]["neck.stray"] = torch.ones(3)
    torch.save(checkpoint, weights)
    with pytest.raises(InputError, match=r"1 unexpected \(such as neck.stray"):
        build_detector(config, weights)


@pytest.mark.parametrize("kind", ["Detr", "Yolos"])
def test_a_detector_of_transformers(mmhoi, tmp_path, kind):
    model, processor = save_transformers_detector(tmp_path / "model", kind)
    with torch.no_grad():
        output = model(**processor(ODD[:, :, ::-1].copy(), return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(output, 0, [ODD.shape[:2]])
    (ours,) = build_detector(None, str(tmp_path / "model"))[0]([ODD])
    assert_same_boxes(ours, *(theirs[key].numpy() for key in ("boxes", "labels", "scores")))

    record = train_and_detect(mmhoi, tmp_path, detector_checkpoint=str(tmp_path / "model"))
    assert record["instances"] and record["detector"].startswith(f"{kind}ForObjectDetection")
    stored = model_from_checkpoint(read_checkpoint("w/last_checkpoint"), "").detector
    np.testing.assert_allclose(stored([ODD])[0].instances.boxes, ours.instances.boxes, atol=1e-3)


def test_a_transformers_config_cannot_fetch_anything(tmp_path):
    save_transformers_detector(tmp_path)
    detector = TransformersDetector.from_pretrained(str(tmp_path))
    config, processor = detector.config["config"], detector.config["processor"]
    fetching = dict(attn_implementation="owner/kernel", auto_map={"AutoModel": "a.B"})
    built = TransformersDetector(config | fetching, processor, detector.classes)
    assert built.config == detector.config
    with pytest.raises(InputError, match="refers to 'owner/model', outside itself"):
        TransformersDetector(config | dict(backbone="owner/model"), processor, detector.classes)
    with pytest.raises(InputError, match="no image processor"):
        TransformersDetector(config, dict(image_processor_type="pipeline"), detector.classes)


def test_a_picture_too_narrow_to_resize_is_named(tmp_path):
    save_transformers_detector(tmp_path / "model")
    sources = save_stock_detector("retinanet", tmp_path)[:2], (None, str(tmp_path / "model"))
    for source in sources:
        with pytest.raises(InputError, match="3000x1 pixels is too narrow"):
            build_detector(*source)[0]([np.zeros((1, 3000, 3), np.uint8)])


def test_on_20_photographs_detrs_boxes_are_those_of_mmdetection(real_data, hub):
    from mmdet.apis import inference_detector

    detector, _ = build_detector(DETR_CONFIG, DETR_WEIGHTS, scale := (320, 192))
    model = detector.loaded.model
    model.cfg = Config(dict(test_dataloader=dict(dataset=dict(pipeline=detr_pipeline(scale)))))
    paths = sorted(real_data.glob("v-coco/images/**/*.jpg"))[:20]
    assert len(paths) == 20
    for path in paths:
        (ours,) = detector([read_image(path)])
        with DefaultScope.overwrite_default_scope("mmdet"):
            theirs = inference_detector(model, read_image(path)).pred_instances.numpy()
        assert_same_boxes(ours, theirs.bboxes, theirs.labels, theirs.scores)


def detr_pipeline(scale):
    """DETR's own test pipeline, at a size that takes a fraction of the time."""
    stock = Config.fromfile(
        Path(mmdet.__file__).parent / ".mim/configs" / DETR_CONFIG.split("::")[1]
    )
    return [{**step, "scale": scale} if "scale" in step else step for step in stock.test_pipeline]
