# VS-GAT on COCO-trained DETR, whose decoder gives the node features.
# 32 images a step; 300 epochs.
_base_ = ["../vsgat_r50.py"]

model = dict(
    detector=dict(
        __import__("mmhoi").detector_config("mmdet::detr/detr_r50_8xb2-150e_coco.py"), _delete_=True
    ),
    detector_checkpoint="hf://facebook/detr-resnet-50",
)
