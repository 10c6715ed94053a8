# CADG-JSD for a few hundred photographs, on a CPU: smaller images, narrower layers, and nothing
# pretrained is changed. `model.loss_hooks=[]` gives the plain model. See docs/three-branch.md.
# 4 images on each of 2 ranks; 5 epochs.
_base_ = ["cadg_jsd_detr_r50.py"]

# A folder with train.json, val.json and test.json, as `mmhoi split` writes it; one file is split
# at random. Relative paths start at the data folder.
data = dict(ann_file="vcoco-photos", image_dir="vcoco-photos/images", split="random")

model = dict(backbone=dict(frozen=True), head=dict(channels=512))

__read = [dict(type="LoadImage"), dict(type="ResizeLongSide", size=320)]
__augment = _base_.train_dataloader.dataset.pipeline[2:-1]
__pack = [dict(type="PackHOIInputs")]
train_dataloader = dict(
    batch_size=4, num_workers=0, dataset=dict(pipeline=__read + __augment + __pack)
)
val_dataloader = dict(num_workers=0, dataset=dict(parts=["val"], pipeline=__read + __pack))
test_dataloader = dict(num_workers=0, dataset=dict(parts=["test"], pipeline=__read + __pack))

optim_wrapper = dict(optimizer=dict(lr=1e-3))
auto_scale_lr = dict(base_batch_size=8)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_images=True, end=300),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(max_epochs=5, val_interval=2)
default_hooks = dict(logger=dict(interval=10), checkpoint=dict(interval=100))
