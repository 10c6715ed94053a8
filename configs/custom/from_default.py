# Your own verbs and classes, from a few dozen pictures, on a CPU. Set the two paths.
# It starts as the default model, and only the adapter trains. See docs/custom-dataset.md.
_base_ = [
    "../_base_/models/everyone.py",
    "../_base_/datasets/custom.py",
    "../_base_/default_runtime.py",
]

# The detector comes with it. For classes that COCO lacks, set model.detector_checkpoint.
load_from = __import__("mmhoi.apis.checkpoints").apis.checkpoints.DEFAULT_CHECKPOINT.as_posix()
model = dict(
    head=dict(trains=["adapter"], pull=1),
    encoder=dict(min_worth=0.1),  # The prior has never met your verbs, so more pairs get a crop.
)
data = dict(ann_file="data/custom/splits", image_dir="data/custom/images", ignore_invalid=True)

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="Adam", lr=1e-2),
    adversaries=dict(optimizer=dict(type="Adam", lr=1e-3, betas=(0.5, 0.999))),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_iters=300, val_interval=300)
default_hooks = dict(checkpoint=dict(save_best="hico/full"))
