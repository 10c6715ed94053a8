# UPT, as its authors run it: they keep 3 to 15 people, and as many other objects.
model = dict(
    _scope_="mmhoi",
    type="HOIDetector",
    detector=dict(type="OriginalDETR", nms_iou=0.5, clip_boxes=False),
    instances=dict(
        subject_threshold=0.2,
        object_threshold=0.2,
        nms_iou=1,  # The detector has done that.
        max_per_class=15,
        min_per_kind=3,
        max_per_kind=15,
    ),
    encoder=dict(type="GridFeatures", mean_only=True),
    head=dict(type="UPTHead"),
    valid_only=True,
    box_score_power=2.8,
)
