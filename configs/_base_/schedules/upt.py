# UPT's optimizer. The rate is for 16 images a step; --auto-scale-lr scales it to any other batch.
optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1),
    adversaries=dict(optimizer=dict(type="Adam", lr=1e-3, betas=(0.5, 0.999))),
)
auto_scale_lr = dict(enable=False, base_batch_size=16)
param_scheduler = [dict(type="MultiStepLR", milestones=[10], gamma=0.1)]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=20)
