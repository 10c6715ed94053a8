# A small three-branch model on the generated scenes: 32 images a step, 6 epochs.
_base_ = ["../_base_/datasets/scenes_novel.py", "../_base_/default_runtime.py"]

model = dict(
    _scope_="mmhoi",
    type="HOIDetector",
    backbone=dict(module=dict(type="SmallBackbone"), stride=4),
    head=dict(
        type="ThreeBranchHead", channels=64, roi_size=6, blocks=1, mask_size=16, mask_channels=16
    ),
)
optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.01),
    clip_grad=dict(max_norm=1),
    adversaries=dict(optimizer=dict(type="Adam", lr=3e-3, betas=(0.5, 0.999))),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=6, val_interval=6)
custom_hooks = [dict(_scope_="mmhoi", type="LeakProbeHook")]
