# The vision-language head on the original split of HICO-DET, with COCO-trained DETR.
# Prior and adapter train together, from cached crops. 32 images a step; 15 epochs.
_base_ = [
    "../_base_/models/language.py",
    "../_base_/datasets/hico.py",
    "../_base_/default_runtime.py",
]

model = dict(
    detector="mmdet::detr/detr_r50_8xb2-150e_coco.py",
    detector_checkpoint="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    # No trained prior picks the pairs: it would bring other labels into the zero-shot protocols.
    encoder=dict(first_pass=False, max_crops=16),
)
data = dict(ignore_invalid=True)
train_dataloader = dict(
    dataset=dict(pipeline=[dict(type="RandomMirror"), dict(type="PackHOIInputs")])
)

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=1),
    adversaries=dict(optimizer=dict(type="Adam", lr=1e-3, betas=(0.5, 0.999))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=15, val_interval=3)
default_hooks = dict(checkpoint=dict(interval=5000, save_best="hico/full"))
