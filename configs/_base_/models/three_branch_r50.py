# The three-branch model on a copy of Faster R-CNN's ResNet-50, as docs/three-branch.md has it.
_base_ = ["faster_rcnn_r50.py"]

model = dict(
    backbone=dict(stride=16),
    head=dict(
        type="ThreeBranchHead",
        pretrained_blocks=True,
        layout=True,
        pool_object=True,
        negatives_per_positive=None,
        verb_balance=0.6,
        dropout=0.1,
    ),
)
