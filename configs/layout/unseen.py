# Our best recipe for unseen combinations on labels alone: objects that share verbs in training
# lend each other the rest. 256 images a step; 10 epochs. See docs/generalization.md.
_base_ = ["geometry.py"]

model = dict(swap_objects=0.25, unseen_prior=1)

# seen_cost: the points of R@1 on seen pairs to give up for unseen ones.
custom_hooks = [dict(_scope_="mmhoi", type="CalibrationHook", seen_cost=4)]
