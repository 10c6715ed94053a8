# A control: always answer the commonest verbs of the generated scenes.
_base_ = ["baseline.py"]

model = dict(backbone=None, head=dict(_delete_=True, type="FrequencyHead", given_object=False))
train_cfg = dict(max_iters=1)
