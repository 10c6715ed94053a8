# DeepC on the generated scenes.
_base_ = ["baseline.py"]

model = dict(
    loss_hooks=[dict(type="DeepC", feature=branch) for branch in ("union", "human", "spatial")]
)
