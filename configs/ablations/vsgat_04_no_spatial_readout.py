# VS-GATs' Table 2, test 04: no spatial features in the combined graph.
_base_ = ["../vsgat_r50.py"]

model = dict(head=dict(readout_spatial=False))
