# VS-GATs' optimizer (section 3.6). The rate is for 32 images a step.
optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="Adam", lr=1e-5),
    adversaries=dict(optimizer=dict(type="Adam", lr=0.001, betas=(0.5, 0.999))),
)
auto_scale_lr = dict(enable=False, base_batch_size=32)
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=300, val_interval=10)
