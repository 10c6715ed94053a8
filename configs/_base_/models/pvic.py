# PViC. Its boxes are UPT's, but for a lower threshold and clipping.
_base_ = ["upt.py"]

model = dict(
    detector=dict(clip_boxes=True),
    instances=dict(subject_threshold=0.05, object_threshold=0.05),
    encoder=dict(mean_only=False),
    head=dict(type="PViCHead"),
)
