# ADG-KLD of the ADG paper's Table 3, with the corrections of docs/methods.md.
# One image on each of 4 ranks; 8 epochs.
_base_ = ["baseline_r50.py"]

model = dict(
    loss_hooks=[dict(type="ADGKLD", feature=branch) for branch in ("union", "human", "spatial")]
)
