# The vision-language head under the zero-shot protocol UV.
# Neither training nor validation sees an unseen label.
_base_ = ["hico.py"]

train_dataloader = dict(dataset=dict(zero_shot="uv"))
val_dataloader = dict(dataset=dict(zero_shot="uv"))
test_evaluator = dict(zero_shot="uv")
