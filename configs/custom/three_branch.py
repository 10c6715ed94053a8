# The three-branch model on your own data, from a copy of your detector's backbone.
# Set the same three paths as in vsgat.py. 4 images a step; 20 epochs.
_base_ = ["vsgat.py"]

model = dict(
    backbone=dict(stride=16),
    head=dict(
        _delete_=True,
        type="ThreeBranchHead",
        pretrained_blocks=True,
        layout=True,
        pool_object=True,
        negatives_per_positive=None,
        dropout=0.1,
    ),
    word_vectors=None,
)

__read = [dict(type="LoadImage"), dict(type="ResizeLongSide", size=640)]
__augment = [
    dict(type="RandomMirror"),
    dict(type="JitterBoxes"),
    dict(type="SamplePairs", count=16),
]
__pack = [dict(type="PackHOIInputs")]
train_dataloader = dict(
    batch_size=4, num_workers=2, dataset=dict(pipeline=__read + __augment + __pack)
)
val_dataloader = dict(batch_size=1, num_workers=2, dataset=dict(pipeline=__read + __pack))
test_dataloader = val_dataloader

optim_wrapper = dict(
    optimizer=dict(lr=2e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1), stages=dict(lr_mult=0.1))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_images=True, end=300),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(max_epochs=20, val_interval=2)
