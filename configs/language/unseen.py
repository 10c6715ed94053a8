# The vision-language head with our recipe for unseen combinations (docs/generalization.md):
# the novel split of HICO-DET, with true boxes. 32 images a step; 15 epochs.
_base_ = ["hico.py"]

# No object is swapped, as its crop would contradict the new class.
model = dict(valid_only=False, unseen_prior=1)

data = dict(subset=None, split="novel", instances="annotated_pairs", ignore_invalid=False)
val_dataloader = dict(dataset=dict(parts=["trainval", "testval"]))
test_dataloader = dict(dataset=dict(parts=["trainval", "testval", "test"]))
val_evaluator = dict(metric="recall")
test_evaluator = dict(metric="recall", image_labels=None, main_parts=["test"])

# seen_cost: the points of R@1 on seen pairs to give up for unseen ones.
custom_hooks = [dict(_scope_="mmhoi", type="CalibrationHook", seen_cost=4)]
default_hooks = dict(checkpoint=dict(save_best="unseen/area"))
