# The generated scenes under a random split, scored by mAP.
_base_ = ["scenes_novel.py"]

train_dataloader = dict(dataset=dict(split="random"))
val_dataloader = dict(dataset=dict(split="random", parts=["val"]))
test_dataloader = dict(dataset=dict(split="random", parts=["test"]))
val_evaluator = dict(metric="hico")
test_evaluator = dict(_delete_=True, _scope_="mmhoi", type="HOIMetric", metric="hico")
