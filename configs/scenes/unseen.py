# Our recipe for unseen combinations on the generated scenes; see unseen_r50.py.
_base_ = ["baseline.py"]

model = dict(unseen_prior=1)

__hide = dict(type="RandomApply", prob=0.5, transforms=[dict(type="mmhoi.HideObjects")])
__steps = _base_.train_dataloader.dataset.pipeline
train_dataloader = dict(dataset=dict(pipeline=[*__steps[:2], __hide, *__steps[2:]]))

custom_hooks = [*_base_.custom_hooks, dict(_scope_="mmhoi", type="CalibrationHook", seen_cost=2)]
