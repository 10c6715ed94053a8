# The ADG paper's Table 8: CADG-KLD before the two FC layers, with two such layers of its own.
_base_ = ["../cadg_kld_r50.py"]

model = dict(loss_hooks=[dict(type="CADGKLD", feature="union_early", hidden=(1024, 1024))])
