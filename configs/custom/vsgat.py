# VS-GAT on your own data. Set the three paths; classes, subjects and word vectors follow.
# Unannotated pairs are negatives. 16 images a step; 60 epochs. See docs/custom-dataset.md.
_base_ = ["../_base_/datasets/custom.py", "../_base_/default_runtime.py"]

data = dict(ann_file="data/custom/splits", image_dir="data/custom/images")

model = dict(
    _scope_="mmhoi",
    type="HOIDetector",
    detector_checkpoint="work_dirs/detector/last_checkpoint",
    instances=dict(subject_threshold=0.5, object_threshold=0.3, nms_iou=0.5),
    head=dict(type="VSGATHead", channels=256, layout_channels=64),
    word_vectors="hf://sentence-transformers/all-MiniLM-L6-v2",
    valid_only=True,
)

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=1),
    adversaries=dict(optimizer=dict(type="Adam", lr=1e-3, betas=(0.5, 0.999))),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=60, val_interval=10)
default_hooks = dict(checkpoint=dict(save_best="hico/full"))
