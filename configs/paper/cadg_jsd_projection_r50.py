# The ADG paper's CADG-JSD with one change, a projection term, without which its discriminator
# cannot see the object (docs/methods.md).
# One image on each of 4 ranks; at most 3 million images (750,000 iterations).
_base_ = ["cadg_jsd_r50.py"]

model = dict(loss_hooks=[dict(_base_.model.loss_hooks[0], projection=True)])
