# VS-GAT on boxes and class names alone. No image is read.
# It trains on the true boxes, with unannotated pairs as negatives: 128 images a step, 10 epochs.
_base_ = ["../_base_/datasets/hico.py", "../_base_/default_runtime.py"]

model = dict(
    _scope_="mmhoi",
    type="HOIDetector",
    head=dict(
        type="VSGATHead",
        channels=192,
        semantic_channels=64,
        layout_channels=64,
        dropout=0,
        standardize_words=True,
        readout_layers=2,
        crowd_discount=0.5,
    ),
    word_vectors="hf://sentence-transformers/all-MiniLM-L6-v2",
    valid_only=True,
)

data = dict(merge_iou=0.7, match_iou=0.7, ignore_invalid=True)
train_dataloader = dict(
    batch_size=128,
    num_workers=0,
    dataset=dict(
        instances="annotated_boxes",
        pipeline=[
            dict(type="RandomMirror"),
            dict(type="SampleNegatives", count=1),
            dict(type="PackHOIInputs"),
        ],
    ),
)
val_dataloader = dict(batch_size=128, num_workers=0, dataset=dict(instances="annotated_pairs"))
test_dataloader = val_dataloader

optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="mmhoi.Float32Muon", lr=5e-3, weight_decay=0.25),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=10, val_interval=2)
default_hooks = dict(checkpoint=dict(save_best="hico/full"))
