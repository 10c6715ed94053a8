# ADG-KLD exactly as the ADG paper prints it (Table 10, Appendix E).
# One image on each of 4 ranks; at most 3 million images (750,000 iterations).
_base_ = ["baseline_r50.py"]

model = dict(
    loss_hooks=[
        dict(
            type="ADGKLD",
            feature="union",
            weight=1,
            hidden=(),
            add_prior=False,
            per_label=False,
            normalize=False,
            norm_penalty=0,
        ),
    ]
)
optim_wrapper = dict(
    adversaries=dict(
        optimizer=dict(_delete_=True, type="SGD", lr=0.001, momentum=0.9, weight_decay=0.0005)
    )
)
param_scheduler = [
    dict(type="MultiStepLR", by_images=True, milestones=[2_000_000, 2_800_000], gamma=0.1)
]
