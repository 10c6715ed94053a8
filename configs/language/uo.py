# The vision-language head under the zero-shot protocol UO.
# Neither training nor validation sees an unseen label.
_base_ = ["hico.py"]

train_dataloader = dict(dataset=dict(zero_shot="uo"))
val_dataloader = dict(dataset=dict(zero_shot="uo"))
test_evaluator = dict(zero_shot="uo")
