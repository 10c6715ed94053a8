# VS-GATs' Table 2, test 03: neighbours are averaged.
_base_ = ["../vsgat_r50.py"]

model = dict(head=dict(attention=False))
