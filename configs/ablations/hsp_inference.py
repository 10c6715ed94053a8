# The ADG paper's Table 6: score with the human and the spatial branch alone.
# Test any checkpoint of Table 3 with it.
_base_ = ["../baseline_r50.py"]

model = dict(head=dict(score_union=False))
