# DeepC of the ADG paper's Table 3, with the corrections of docs/methods.md.
# One image on each of 4 ranks; at most 3 million images (750,000 iterations).
_base_ = ["baseline_r50.py"]

model = dict(
    loss_hooks=[dict(type="DeepC", feature=branch) for branch in ("union", "human", "spatial")]
)
param_scheduler = [
    dict(type="MultiStepLR", by_images=True, milestones=[2_000_000, 2_800_000], gamma=0.1)
]
