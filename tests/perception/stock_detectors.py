"""MMDetection's own configs, with their own test pipelines, on narrow layers and small pictures."""

import torch
from mmengine.config import Config
from mmengine.registry import MODELS, DefaultScope

import mmhoi.perception  # noqa: F401 - supplies the ops
from mmhoi.compat.ssd import repair_ssd
from mmhoi.perception.detectors.mmdetection import with_class_count
from tests.model_makers import SCENE_CLASSES

RESNET = dict(depth=18, base_channels=8, stem_channels=8, init_cfg=None)
WIDTHS = [8, 16, 32, 64]
ALL_BOXES = dict(score_thr=0, nms_pre=30, max_per_img=40)
STOCK = {
    "rtmdet": ("rtmdet/rtmdet_tiny_8xb32-300e_coco.py", dict(test_cfg=ALL_BOXES)),
    "yolox": ("yolox/yolox_nano_8xb8-300e_coco.py", dict(test_cfg=dict(score_thr=0))),
    "centernet": (
        "centernet/centernet_r18_8xb16-crop512-140e_coco.py",
        dict(backbone=RESNET, neck=dict(in_channels=64)),
    ),
    "ssd": ("ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py", dict(test_cfg=ALL_BOXES)),
    "dino": (
        "dino/dino-4scale_r50_8xb2-12e_coco.py",
        dict(
            backbone=RESNET,
            neck=dict(in_channels=WIDTHS[1:]),
            encoder=dict(num_layers=1),
            decoder=dict(num_layers=1),
            num_queries=30,
        ),
    ),
    "cascade_rcnn": (
        "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py",
        dict(
            backbone=RESNET,
            neck=dict(in_channels=WIDTHS),
            test_cfg=dict(rpn=dict(max_per_img=10), rcnn=dict(score_thr=0)),
        ),
    ),
    "retinanet": (
        "retinanet/retinanet_r50_fpn_1x_coco.py",
        dict(
            backbone=RESNET,
            neck=dict(in_channels=WIDTHS),
            bbox_head=dict(stacked_convs=1),
            test_cfg=ALL_BOXES,
        ),
    ),
}


def save_stock_detector(name, folder):
    """Write a config and random weights with MMDetection alone. Return them, and the model."""
    base, narrower = STOCK[name]
    (folder / "base.py").write_text(f"_base_ = ['mmdet::{base}']\nmodel = {narrower!r}")
    config = Config.fromfile(folder / "base.py").to_dict()
    config["model"] = with_class_count(config["model"], len(SCENE_CLASSES))
    config["model"]["backbone"]["init_cfg"] = None
    for step in config["test_dataloader"]["dataset"]["pipeline"] if name != "ssd" else ():
        step.update({key: (128, 96) for key in ("scale",) if key in step})
        step.update({key: (128, 128) for key in ("size",) if key in step})
    config = Config({key: config[key] for key in ("model", "test_dataloader")})
    config.dump(folder / "detector.json")
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = repair_ssd(MODELS.build(config.model)).eval()
    if name == "dino":  # Some of its weights are made empty.
        model.init_weights()
    for layer in model.bbox_head.rtm_reg if name == "rtmdet" else ():
        layer.bias.data.fill_(2)  # Or no box has an area.
    meta = dict(dataset_meta=dict(classes=SCENE_CLASSES))
    torch.save(dict(meta=meta, state_dict=model.state_dict()), folder / "detector.pth")
    model.cfg = config
    return str(folder / "detector.json"), str(folder / "detector.pth"), model


def save_transformers_detector(folder, kind="Detr"):
    """Write a tiny random model as `save_pretrained` does."""
    import transformers

    names = dict(enumerate(SCENE_CLASSES))
    if kind == "Detr":
        stages = dict(
            embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
        )
        sizes = dict(d_model=16, encoder_ffn_dim=16, decoder_ffn_dim=16, num_queries=100)
        sizes |= dict(encoder_layers=1, decoder_layers=1, init_std=0.5)
        config = transformers.DetrConfig(
            backbone_config=transformers.ResNetConfig(**stages), id2label=names, **sizes
        )
    else:
        sizes = dict(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
        config = transformers.YolosConfig(
            image_size=[64, 64],
            intermediate_size=16,
            id2label=names,
            initializer_range=0.1,
            **sizes,
        )
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    processor = getattr(transformers, f"{kind}ImageProcessor")(
        size=dict(shortest_edge=64, longest_edge=96)
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor
