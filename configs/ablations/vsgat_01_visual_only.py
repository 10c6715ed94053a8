# VS-GATs' Table 2, test 01: the visual graph alone.
_base_ = ["../vsgat_r50.py"]

model = dict(head=dict(graphs=["visual"]))
