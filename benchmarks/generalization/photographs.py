# A config: a small head on a frozen ResNet-50, on ten folds of V-COCO photographs' combinations.
# 64 images a step; 15 epochs.
_base_ = ["../../configs/layout/geometry.py"]

custom_imports = dict(
    imports=["benchmarks.generalization.pooled_head", "benchmarks.generalization.resnet_features"]
)
data = dict(
    ann_file=[f"vcoco-photos/{part}.json" for part in ("train", "val", "test")],
    image_dir="vcoco-photos/images",
    split="folds",
)
model = dict(
    encoder=dict(
        type="ResNetFeatures",
        checkpoint="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    ),
    head=dict(type="PooledHead", channels=64),
)
train_dataloader = dict(batch_size=64)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
train_cfg = dict(max_epochs=15, val_interval=15)
custom_hooks = [dict(_scope_="mmhoi", type="LeakProbeHook")]
