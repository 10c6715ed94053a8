# CADG-JSD on the generated scenes.
_base_ = ["baseline.py"]

model = dict(
    loss_hooks=[dict(type="CADGJSD", feature=branch) for branch in ("union", "human", "spatial")]
)
