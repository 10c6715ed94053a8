# The default model. Only its layout prior trains, and on labels alone: no picture is read.
# tools/default_labels.py writes them. 128 images a step; 3 epochs. See docs/default-model.md.
_base_ = [
    "../_base_/models/everyone.py",
    "../_base_/datasets/hico.py",
    "../_base_/default_runtime.py",
]

model = dict(
    detector="mmdet::detr/detr_r50_8xb2-150e_coco.py",
    detector_checkpoint="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    detector_scale=(800, 480),
    head=dict(trains=["prior"]),
)
data = dict(ignore_invalid=True)
train_dataloader = dict(
    batch_size=128,
    num_workers=0,
    dataset=dict(
        ann_file="default_labels.json",
        subset=None,
        split=None,
        instances="annotated_boxes",
        encode=False,
        merge_iou=0.6,
        pipeline=[
            dict(type="RandomMirror"),
            dict(type="PartialSubject"),
            dict(type="AddBystanders"),
            dict(type="JitterBoxes", amount=0.06),
            dict(type="PackHOIInputs"),
        ],
    ),
)
val_dataloader = val_cfg = val_evaluator = None

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="mmhoi.Float32Muon", lr=6e-3, weight_decay=0.1),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=3, val_interval=3)
default_hooks = dict(checkpoint=dict(interval=5000, save_best=None))
