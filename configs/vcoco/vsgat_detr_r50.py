# VS-GAT on DETR, on V-COCO's pairs files, which need no COCO annotations and give a pair mAP.
# 32 images a step; 300 epochs.
_base_ = ["../detr/vsgat_detr_r50.py"]

__vcoco = dict(
    subset=None, image_dir=["v-coco/images", "v-coco/images/train2014", "v-coco/images/val2014"]
)
train_dataloader = dict(dataset=dict(__vcoco, ann_file="v-coco/instances_vcoco_trainval.json"))
val_dataloader = train_dataloader
test_dataloader = dict(dataset=dict(__vcoco, ann_file="v-coco/instances_vcoco_test.json"))
val_evaluator = dict(metric="vcoco")
test_evaluator = dict(metric="vcoco", image_labels=None)
default_hooks = dict(checkpoint=dict(save_best="vcoco/pair_map"))
