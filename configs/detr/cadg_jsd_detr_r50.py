# CADG-JSD from the ResNet-50 of COCO-trained DETR, whose weights are on the Hugging Face hub.
# One image on each of 4 ranks; 8 epochs.
_base_ = ["../cadg_jsd_r50.py"]

model = dict(
    detector=dict(
        __import__("mmhoi").detector_config("mmdet::detr/detr_r50_8xb2-150e_coco.py"), _delete_=True
    ),
    detector_checkpoint="hf://facebook/detr-resnet-50",
)
