# QPIC's recipe for HICO-DET, from COCO-trained DETR. 2 images on each of 8 ranks; 150 epochs.
# See docs/models.md.
_base_ = ["../_base_/datasets/hico_live.py", "../_base_/default_runtime.py"]

model = dict(
    _scope_="mmhoi",
    type="QPIC",
    detr=__import__("mmhoi").detector_config("mmdet::detr/detr_r50_8xb2-150e_coco.py"),
    pretrained="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
)

# DETR's augmentation, on the true pairs.
data = dict(instances="annotated_pairs", ignore_invalid=False)
__test = [
    dict(type="LoadImage"),
    dict(type="ResizeShortSide", size=800, max_size=1333),
    dict(type="PackHOIInputs"),
]
test_dataloader = dict(dataset=dict(pipeline=__test))
test_evaluator = dict(protocol="qpic")  # The authors' evaluator.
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
