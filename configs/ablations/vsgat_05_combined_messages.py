# VS-GATs' Table 2, test 05: message passing in the combined graph too.
_base_ = ["../vsgat_r50.py"]

model = dict(head=dict(graphs=["visual", "semantic", "combined"]))
