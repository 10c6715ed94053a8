# Fine-tunes COCO-trained DETR on your own boxes. Set the two paths; the classes follow.
# 2 images a step; 30 epochs. See docs/custom-dataset.md.
_base_ = ["../_base_/detector_runtime.py"]

data = dict(ann_file="data/custom/splits", image_dir="data/custom/images")

model = __import__("mmhoi").detector_config("mmdet::detr/detr_r50_8xb2-150e_coco.py")
load_from = "hf://facebook/detr-resnet-50"

__read = [dict(type="mmhoi.LoadDetectorImage"), dict(type="LoadAnnotations")]
__resize = [dict(type="Resize", scale=(1333, 800), keep_ratio=True)]
__meta = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances")
__pack = [dict(type="PackDetInputs", meta_keys=__meta)]
__boxes = dict(_scope_="mmhoi", type="BoxDataset", data_root=".", split="random")
train_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        __boxes,
        parts=["train"],
        pipeline=__read + __resize + [dict(type="RandomFlip", prob=0.5)] + __pack,
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    # The true boxes are read after the resize, so that they stay in the original pixels.
    dataset=dict(
        __boxes, parts=["val"], test_mode=True, pipeline=__read[:1] + __resize + __read[1:] + __pack
    ),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], parts=["test"]))

optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
param_scheduler = [dict(type="CosineAnnealingLR")]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=30, val_interval=5)
