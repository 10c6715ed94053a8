# A control for qpic.py: the Frequency model, given the true pairs' boxes and classes.
_base_ = ["../_base_/datasets/scenes.py", "../_base_/default_runtime.py"]

model = dict(_scope_="mmhoi", type="HOIDetector", head=dict(type="FrequencyHead"))
optim_wrapper = dict(constructor="mmhoi.PlayerOptimWrapperConstructor")
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_iters=1)
