# A two-layer head on box geometry and the object's class, on the novel split of the real labels.
# It reads no image. 256 images a step; 10 epochs. Add loss_hooks to study the adversaries.
_base_ = ["../frequency.py"]

model = dict(head=dict(type="GeometryHead", channels=128))
train_dataloader = dict(dataset=dict(type="KeptDataset"))

optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.01),
    adversaries=dict(optimizer=dict(type="Adam", lr=3e-3, betas=(0.5, 0.999))),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(max_iters=None, max_epochs=10, val_interval=10)
