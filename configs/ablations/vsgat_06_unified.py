# VS-GATs' Table 2, test 06: one graph of visual and semantic features.
_base_ = ["../vsgat_r50.py"]

model = dict(head=dict(graphs=["unified"]))
