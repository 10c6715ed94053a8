# MMDetection's Faster R-CNN, shrunk, trained from scratch on 2,000 generated scenes.
# 16 images a step; 8 epochs.
_base_ = ["../custom/detector_faster_rcnn.py"]

data = dict(_delete_=True, dataset="SceneDataset", count=2000)
load_from = None

model = dict(
    backbone=dict(
        depth=18,
        stem_channels=16,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        frozen_stages=-1,
        norm_eval=False,
        init_cfg=None,
    ),
    neck=dict(in_channels=[32, 64], out_channels=32, num_outs=2),
    rpn_head=dict(
        in_channels=32, feat_channels=32, anchor_generator=dict(scales=[3.5], strides=[8, 16])
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(output_size=5, sampling_ratio=1), out_channels=32, featmap_strides=[8]
        ),
        bbox_head=dict(in_channels=32, fc_out_channels=128, roi_feat_size=5),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=64)),
        rpn_proposal=dict(nms_pre=100, max_per_img=32),
        rcnn=dict(sampler=dict(num=32, pos_fraction=0.5)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=100, max_per_img=32)),
)

train_dataloader = dict(batch_size=16, num_workers=0, dataset=_base_.train_dataloader.dataset)
val_dataloader = dict(batch_size=16, num_workers=0, dataset=_base_.val_dataloader.dataset)
test_dataloader = dict(batch_size=16, num_workers=0, dataset=_base_.test_dataloader.dataset)
for __loader in (train_dataloader, val_dataloader, test_dataloader):
    for __step in __loader["dataset"]["pipeline"]:
        if __step["type"] == "Resize":
            __step["scale"] = (96, 96)

optim_wrapper = dict(optimizer=dict(lr=3e-3), paramwise_cfg=None)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=8, val_interval=8)
