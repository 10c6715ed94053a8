# The three-branch baseline with our recipe for unseen combinations (docs/generalization.md).
# One image on each of 4 ranks; 8 epochs.
_base_ = ["baseline_r50.py"]

model = dict(unseen_prior=1)

# This head is told no class that could be swapped, so half the images hide their objects.
__hide = dict(type="RandomApply", prob=0.5, transforms=[dict(type="mmhoi.HideObjects")])
__steps = _base_.train_dataloader.dataset.pipeline
train_dataloader = dict(dataset=dict(pipeline=[*__steps[:2], __hide, *__steps[2:]]))

# seen_cost: the points of R@1 on seen pairs to give up for unseen ones.
custom_hooks = [*_base_.custom_hooks, dict(_scope_="mmhoi", type="CalibrationHook", seen_cost=4)]
default_hooks = dict(checkpoint=dict(save_best="unseen/area"))
