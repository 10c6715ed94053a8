# Our recipe for the three-branch model. The rates are for 4 images a step, one on each of 4 ranks.
# What is pretrained, the backbone and its last stage in the head, learns at a tenth of the rate.
optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1), stages=dict(lr_mult=0.1))),
    clip_grad=dict(max_norm=1),
    adversaries=dict(optimizer=dict(type="Adam", lr=0.0003, betas=(0.5, 0.999))),
)
auto_scale_lr = dict(enable=False, base_batch_size=4)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_images=True, end=2000),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=8, val_interval=1)
