# QPIC's recipe for HICO-DET, from COCO-trained DETR. 2 images on each of 8 ranks; 150 epochs.
# As its authors did, it trains on all training images, and the last checkpoint is the result.
_base_ = ["../_base_/default_runtime.py"]

model = dict(
    _scope_="mmhoi",
    type="QPIC",
    detr=__import__("mmhoi").detector_config("mmdet::detr/detr_r50_8xb2-150e_coco.py"),
    pretrained="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
)

__hico = dict(
    _scope_="mmhoi",
    type="HOIDataset",
    ann_file="hico_20160224_det/anno_bbox.mat",
    image_dir=["hico_20160224_det/images/train2015", "hico_20160224_det/images/test2015"],
    instances="annotated_pairs",
)
__resize = dict(type="mmhoi.ResizeShortSide", size=list(range(480, 801, 32)), max_size=1333)
__zoom = [
    dict(type="mmhoi.ResizeShortSide", size=[400, 500, 600]),
    dict(type="mmhoi.CropPairs", min_size=384, max_size=600),
]
__train = [
    dict(type="LoadImage"),
    dict(type="RandomMirror"),
    dict(type="JitterColors", amount=0.4),
    dict(type="RandomApply", transforms=__zoom, prob=0.5),
    __resize,
    dict(type="PackHOIInputs"),
]
__test = [
    dict(type="LoadImage"),
    dict(type="ResizeShortSide", size=800, max_size=1333),
    dict(type="PackHOIInputs"),
]
train_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(_scope_="mmhoi", type="ResumableSampler"),
    dataset=dict(__hico, subset="train", pipeline=__train),
)
test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__hico, subset="test", pipeline=__test),
)
# The authors' evaluator, with which their figure was measured.
test_evaluator = dict(
    _scope_="mmhoi",
    type="HOIMetric",
    metric="hico",
    protocol="qpic",
    image_labels="hico_20160224_det/anno.mat",
)
val_dataloader = val_evaluator = val_cfg = None

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
    clip_grad=dict(max_norm=0.1),
)
auto_scale_lr = dict(enable=False, base_batch_size=16)
param_scheduler = [dict(type="MultiStepLR", milestones=[100], gamma=0.1)]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=150)
default_hooks = dict(checkpoint=dict(interval=2500))
