# CADG-KLD on the generated scenes.
_base_ = ["baseline.py"]

model = dict(
    loss_hooks=[dict(type="CADGKLD", feature=branch) for branch in ("union", "human", "spatial")]
)
