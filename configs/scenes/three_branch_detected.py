# A small three-branch model on the boxes and backbone of scenes/detector.py.
# 16 images a step; 10 epochs.
_base_ = ["../custom/three_branch.py"]

data = dict(_delete_=True, type="SceneDataset", count=2000)
model = dict(
    backbone=dict(stride=8),
    head=dict(
        channels=64,
        roi_size=6,
        blocks=1,
        mask_size=16,
        mask_channels=16,
        pretrained_blocks=False,
        layout=False,
        negatives_per_positive=6,
        dropout=0,
    ),
)

__read, __pack = (
    [dict(type="LoadImage"), dict(type="ResizeLongSide", size=96)],
    [dict(type="PackHOIInputs")],
)
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    dataset=dict(pipeline=[*__read, dict(type="RandomMirror"), *__pack]),
)
val_dataloader = dict(batch_size=16, num_workers=0, dataset=dict(pipeline=__read + __pack))
test_dataloader = val_dataloader

optim_wrapper = dict(optimizer=dict(lr=2e-3), paramwise_cfg=None)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(max_epochs=10, val_interval=5)
