# Fine-tunes COCO-trained Faster R-CNN instead of DETR.
_base_ = ["detector.py"]

model = dict(
    __import__("mmhoi").detector_config("mmdet::_base_/models/faster-rcnn_r50_fpn.py"),
    _delete_=True,
)
load_from = (
    "https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/"
    "faster_rcnn_r50_fpn_1x_coco/faster_rcnn_r50_fpn_1x_coco_20200130-047c8118.pth"
)
optim_wrapper = dict(clip_grad=dict(max_norm=10))
train_cfg = dict(max_epochs=12, val_interval=4)
