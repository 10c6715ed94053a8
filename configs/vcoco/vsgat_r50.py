# VS-GAT on V-COCO's official files, for agent AP and role AP. 32 images a step; 300 epochs.
_base_ = ["../vsgat_r50.py"]

__vcoco = dict(
    subset=None,
    coco="v-coco/instances_vcoco_all_2014.json",
    image_dir=["v-coco/images/train2014", "v-coco/images/val2014", "v-coco/images"],
)
train_dataloader = dict(dataset=dict(__vcoco, ann_file="v-coco/vcoco_trainval.json"))
val_dataloader = train_dataloader
test_dataloader = dict(dataset=dict(__vcoco, ann_file="v-coco/vcoco_test.json"))
val_evaluator = dict(metric="vcoco")
test_evaluator = dict(metric="vcoco", image_labels=None)
default_hooks = dict(checkpoint=dict(save_best="vcoco/role_s1"))
