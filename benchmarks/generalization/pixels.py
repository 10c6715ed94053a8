# A config: the three-branch model on folds of V-COCO photographs' combinations. It is
# detr/cadg_jsd_small.py with no adversary, RoIs of 8x8 cells, and the ResNet's last stage training.
# 8 images a step; 4 epochs.
_base_ = [
    "../../configs/_base_/datasets/hico_novel.py",
    "../../configs/_base_/schedules/three_branch.py",
    "../../configs/_base_/default_runtime.py",
]

custom_imports = dict(imports=["benchmarks.generalization.cached_stages"])
data = dict(
    ann_file=[f"vcoco-photos/{part}.json" for part in ("train", "val", "test")],
    image_dir="vcoco-photos/images",
    split="folds",
)
__resnet = "hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
model = dict(
    _scope_="mmhoi",
    type="HOIDetector",
    head=dict(
        type="CachedMapHead",
        checkpoint=__resnet,
        channels=512,
        roi_size=8,
        pretrained_blocks=True,
        layout=True,
        pool_object=True,
        negatives_per_positive=None,
        verb_balance=0.6,
        dropout=0.1,
    ),
)

__read = [dict(type="LoadImage"), dict(type="ResizeLongSide", size=320)]
__augment = _base_.train_dataloader.dataset.pipeline[2:-1]  # type: ignore[attr-defined]
__pack = [dict(type="FrozenStageMap", checkpoint=__resnet), dict(type="PackHOIInputs")]
train_dataloader = dict(
    batch_size=8, num_workers=0, dataset=dict(pipeline=__read + __augment + __pack)
)
val_dataloader = dict(batch_size=16, num_workers=0, dataset=dict(pipeline=__read + __pack))
test_dataloader = dict(batch_size=16, num_workers=0, dataset=dict(pipeline=__read + __pack))

optim_wrapper = dict(type="AmpOptimWrapper", optimizer=dict(lr=1e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_images=True, end=300),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(max_epochs=4, val_interval=4)
default_hooks = dict(logger=dict(interval=10), checkpoint=dict(save_best=None))
custom_hooks = [dict(_scope_="mmhoi", type="LeakProbeHook")]
