# The ADG paper's Table 2: the three-branch baseline on the original split, with detected boxes.
# One image on each of 4 ranks; 8 epochs.
_base_ = [
    "_base_/models/three_branch_r50.py",
    "_base_/datasets/hico.py",
    "_base_/schedules/three_branch.py",
    "_base_/default_runtime.py",
]

model = dict(valid_only=True)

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
