# The vision-language head under the zero-shot protocol NF-UC.
# Neither training nor validation sees an unseen label.
_base_ = ["hico.py"]

train_dataloader = dict(dataset=dict(zero_shot="nf-uc"))
val_dataloader = dict(dataset=dict(zero_shot="nf-uc"))
test_evaluator = dict(zero_shot="nf-uc")
