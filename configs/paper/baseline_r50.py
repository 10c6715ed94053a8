# The baseline exactly as the ADG paper prints it: Table 10's blocks, and Appendix E's SGD.
# One image on each of 4 ranks; at most 3 million images (750,000 iterations).
_base_ = [
    "../_base_/models/faster_rcnn_r50.py",
    "../_base_/datasets/hico_novel.py",
    "../_base_/schedules/adg.py",
    "../_base_/default_runtime.py",
]

model = dict(backbone=dict(stride=16), head=dict(type="ThreeBranchHead"))

# The model is chosen on trainval and testval pooled (Table 7).
default_hooks = dict(checkpoint=dict(interval=2500, save_best="predcls/R@1"))
custom_hooks = [
    dict(
        _scope_="mmhoi",
        type="ResumableEarlyStoppingHook",
        monitor="predcls/R@1",
        rule="greater",
        patience=15,
    ),
    dict(_scope_="mmhoi", type="LeakProbeHook"),
]
