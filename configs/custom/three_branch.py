# The three-branch model on your own data, from a copy of your detector's backbone.
# Set the same three paths as in vsgat.py. 4 images a step; 20 epochs.
_base_ = ["vsgat.py"]

model = dict(
    backbone=dict(stride=16),
    head=dict(_delete_=True, type="ThreeBranchHead"),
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
    optimizer=dict(lr=1e-4), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1)))
)
train_cfg = dict(max_epochs=20, val_interval=2)
