# The checkpoint that ships: vsgat.py, whose settings were chosen on held-out training
# images, trained once more on all of them.
_base_ = ["vsgat.py"]

train_dataloader = dict(dataset=dict(split=None))
val_dataloader = val_cfg = val_evaluator = None
