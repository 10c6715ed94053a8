_base_ = ["../_base_/models/upt.py", "../_base_/small_runtime.py"]

model = dict(
    detector_checkpoint="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    detector_scale=(800, 480),
    head=dict(channels=128),
)
