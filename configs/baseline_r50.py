# The three-branch baseline of the ADG paper's Table 3: novel split, true boxes.
# One image on each of 4 ranks; 8 epochs. docs/three-branch.md has the recipe and its cost.
_base_ = [
    "_base_/models/three_branch_r50.py",
    "_base_/datasets/hico_novel.py",
    "_base_/schedules/three_branch.py",
    "_base_/default_runtime.py",
]

# The model is chosen on trainval and testval pooled (Table 7).
default_hooks = dict(checkpoint=dict(interval=2500, save_best="predcls/R@1"))
custom_hooks = [dict(_scope_="mmhoi", type="LeakProbeHook")]
