# UPT for a few hundred photographs, on a CPU: a narrow head on fewer boxes, which COCO's DETR
# finds once, in smaller images. 16 images a step; 8 epochs. See docs/models.md.
_base_ = ["../_base_/models/upt.py", "../_base_/small_runtime.py"]

model = dict(
    detector_checkpoint="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    detector_scale=(800, 480),
    instances=dict(subject_threshold=0.5, object_threshold=0.2, max_per_kind=8),
    head=dict(channels=128, dropout=0.3),
)
