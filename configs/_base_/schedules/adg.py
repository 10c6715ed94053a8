# The ADG paper's optimizer (Appendix E). The rates are for 4 images a step, one on each of 4
# ranks; --auto-scale-lr scales them to any other batch. Lengths count images, so they always fit.
optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="SGD", lr=0.001, momentum=0.9, weight_decay=0.0005),
    clip_grad=dict(max_norm=1),
    adversaries=dict(optimizer=dict(type="Adam", lr=0.0003, betas=(0.5, 0.999))),
)
auto_scale_lr = dict(enable=False, base_batch_size=4)
param_scheduler = dict(
    network=[dict(type="StepLR", by_images=True, step_size=100_000, gamma=0.96)],
    adversaries=[dict(type="StepLR", by_images=True, step_size=100_000, gamma=0.96)],
)
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_images=3_000_000, val_interval=12_500)
