# The vision-language head under the zero-shot protocol RF-UC.
# Neither training nor validation sees an unseen label.
_base_ = ["hico.py"]

train_dataloader = dict(dataset=dict(zero_shot="rf-uc"))
val_dataloader = dict(dataset=dict(zero_shot="rf-uc"))
test_evaluator = dict(zero_shot="rf-uc")
