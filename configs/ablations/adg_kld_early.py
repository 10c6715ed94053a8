# The ADG paper's Table 8: ADG-KLD before the two FC layers, with two such layers of its own.
_base_ = ["../adg_kld_r50.py"]

model = dict(loss_hooks=[dict(type="ADGKLD", feature="union_early", hidden=(1024, 1024))])
