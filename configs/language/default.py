# The default model. Only its layout prior trains, and on labels alone: no picture is read.
# tools/default_labels.py writes them. 128 images a step; 3 epochs. See docs/default-model.md.
_base_ = ["hico.py"]

model = dict(
    detector_scale=(800, 480),
    encoder=dict(first_pass=True, max_crops=4),
    head=dict(trains=["prior"]),
)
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
    _delete_=True,
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="mmhoi.Float32Muon", lr=6e-3, weight_decay=0.1),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(max_epochs=3)
default_hooks = dict(checkpoint=dict(save_best=None))
