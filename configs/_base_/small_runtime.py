# What the small recipes of UPT and PViC share: a few hundred photographs, on a CPU.
_base_ = ["datasets/custom.py", "default_runtime.py"]

# A folder with train.json, val.json and test.json, as `mmhoi split` writes it; one file is split
# at random. Relative paths start at the data folder.
data = dict(
    data_root=None, ann_file="vcoco-photos", image_dir="vcoco-photos/images", ignore_invalid=True
)

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="mmhoi.Float32Muon", lr=8e-3, weight_decay=0.5),
    clip_grad=dict(max_norm=0.1),
    adversaries=dict(optimizer=dict(type="Adam", lr=1e-3, betas=(0.5, 0.999))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=8, val_interval=8)
default_hooks = dict(checkpoint=dict(save_best="hico/full"))
