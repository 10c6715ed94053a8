# The vision-language head on SigLIP 2's crops. Both hub models stay out of its checkpoints.
model = dict(
    _scope_="mmhoi",
    type="HOIDetector",
    instances=dict(subject_threshold=0.6, object_threshold=0.2, nms_iou=0.5),
    encoder=dict(
        type="CropEncoder",
        model="hf://google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    ),
    head=dict(type="LanguageHead"),
    valid_only=True,
    box_score_power=0,  # The head weighs the detection scores itself.
)
