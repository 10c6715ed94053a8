# UPT's recipe for HICO-DET. 2 images on each of 8 ranks; 20 epochs. See docs/models.md.
# tools/test.py takes the authors' upt-r50-hicodet.pt, which brings its own detector.
_base_ = [
    "../_base_/models/upt.py",
    "../_base_/datasets/hico_live.py",
    "../_base_/schedules/upt.py",
    "../_base_/default_runtime.py",
]

# The authors' DETR, fine-tuned on HICO-DET. A plain COCO one will not reach their figure.
model = dict(detector_checkpoint="checkpoints/detr-r50-hicodet.pth")
randomness = dict(seed=66)
val_dataloader = val_cfg = val_evaluator = None
