# VS-GAT under the zero-shot protocol RF-UC. Neither training nor validation sees an unseen label.
_base_ = ["../vsgat_r50.py"]

train_dataloader = dict(dataset=dict(zero_shot="rf-uc"))
val_dataloader = dict(dataset=dict(zero_shot="rf-uc"))
test_evaluator = dict(zero_shot="rf-uc")
