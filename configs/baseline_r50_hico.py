# The ADG paper's Table 2: the three-branch baseline on the original split, with detected boxes.
# One image on each of 4 ranks; 3 million images (750,000 iterations).
_base_ = [
    "_base_/models/faster_rcnn_r50.py",
    "_base_/datasets/hico.py",
    "_base_/schedules/adg.py",
    "_base_/default_runtime.py",
]

model = dict(backbone=dict(stride=16), head=dict(type="ThreeBranchHead"), valid_only=True)

__read = [dict(type="LoadImage"), dict(type="ResizeLongSide", size=640)]
__augment = [
    dict(type="RandomMirror"),
    dict(type="JitterBoxes"),
    dict(type="SamplePairs", count=16),
]
__pack = [dict(type="PackHOIInputs")]
train_dataloader = dict(batch_size=1, dataset=dict(pipeline=__read + __augment + __pack))
val_dataloader = dict(batch_size=1, dataset=dict(pipeline=__read + __pack))
test_dataloader = val_dataloader
default_hooks = dict(checkpoint=dict(interval=2500, save_best="hico/full"))
