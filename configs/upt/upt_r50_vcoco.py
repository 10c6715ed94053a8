# UPT's recipe for V-COCO, on the authors' pairs files. 2 images on each of 8 ranks; 20 epochs.
# The test gives a pair mAP. For role AP, score its --out with `mmhoi evaluate`: see docs/models.md.
_base_ = ["upt_r50_hico.py"]

model = dict(detector_checkpoint="checkpoints/detr-r50-vcoco.pth")

__vcoco = dict(
    subset=None, image_dir=["v-coco/images", "v-coco/images/train2014", "v-coco/images/val2014"]
)
train_dataloader = dict(dataset=dict(__vcoco, ann_file="v-coco/instances_vcoco_trainval.json"))
test_dataloader = dict(dataset=dict(__vcoco, ann_file="v-coco/instances_vcoco_test.json"))
test_evaluator = dict(metric="vcoco", image_labels=None)
