# VS-GAT on your own data. Set the three paths; classes, subjects and word vectors follow.
# Unannotated pairs are negatives. 16 images a step; 60 epochs. See docs/custom-dataset.md.
_base_ = ["../_base_/default_runtime.py"]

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

__own = dict(
    _scope_="mmhoi",
    type="HOIDataset",
    data_root=".",
    split="random",  # Used if ann_file is one file, and not the folder of `mmhoi split`.
    instances="detected",
    pipeline=[dict(type="PackHOIInputs")],
)
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    sampler=dict(_scope_="mmhoi", type="ResumableSampler"),
    dataset=dict(
        __own, parts=["train"], pipeline=[dict(type="JitterBoxes"), dict(type="PackHOIInputs")]
    ),
)
val_dataloader = dict(
    batch_size=16,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__own, parts=["val"]),
)
test_dataloader = dict(val_dataloader, dataset=dict(__own, parts=["test"]))
val_evaluator = dict(_scope_="mmhoi", type="HOIMetric", metric="hico")
test_evaluator = val_evaluator

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=1),
    adversaries=dict(optimizer=dict(type="Adam", lr=1e-3, betas=(0.5, 0.999))),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=60, val_interval=10)
default_hooks = dict(checkpoint=dict(save_best="hico/full"))
