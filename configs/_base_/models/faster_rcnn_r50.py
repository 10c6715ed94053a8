# MMDetection's Faster R-CNN R50-FPN with its COCO weights.
model = dict(
    _scope_="mmhoi",
    type="HOIDetector",
    detector=__import__("mmhoi").detector_config("mmdet::_base_/models/faster-rcnn_r50_fpn.py"),
    detector_checkpoint="https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/"
    "faster_rcnn_r50_fpn_1x_coco/faster_rcnn_r50_fpn_1x_coco_20200130-047c8118.pth",
)
