# PViC's recipe for HICO-DET. 2 images on each of 8 ranks; 30 epochs. See docs/models.md.
# tools/test.py takes the authors' pvic-detr-r50-hicodet.pth, which brings its own detector.
_base_ = [
    "../_base_/models/pvic.py",
    "../_base_/datasets/hico_live.py",
    "../_base_/schedules/upt.py",
    "../_base_/default_runtime.py",
]

# The authors' DETR, fine-tuned on HICO-DET. A plain COCO one will not reach their figure.
model = dict(detector_checkpoint="checkpoints/detr-r50-hicodet.pth")
param_scheduler = [dict(type="MultiStepLR", milestones=[20], gamma=0.2)]
train_cfg = dict(max_epochs=30)
randomness = dict(seed=140)
val_dataloader = val_cfg = val_evaluator = None
