# VS-GATs' Table 2, test 02: the semantic graph alone.
_base_ = ["../vsgat_r50.py"]

model = dict(head=dict(graphs=["semantic"]))
