# The ADG paper's Table 4: test any checkpoint of Table 3 on UnRel's three subsets.
_base_ = ["baseline_r50.py"]

test_dataloader = dict(
    dataset=dict(
        ann_file="unrel/annotations.mat",
        image_dir="unrel/images",
        split="unrel",
        parts=["split1", "split2", "split3"],
    )
)
test_evaluator = dict(main_parts=["split3"])
