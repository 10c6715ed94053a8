# CADG-JSD exactly as the ADG paper prints it (Table 10, Appendix E).
# One image on each of 4 ranks; at most 3 million images (750,000 iterations).
# Its discriminator cannot see the object: see docs/methods.md.
_base_ = ["baseline_r50.py"]

model = dict(
    loss_hooks=[
        dict(
            type="CADGJSD",
            feature="union",
            weight=100,
            hidden=(),
            projection=False,
            per_label=False,
            normalize=False,
            norm_penalty=0,
        ),
    ]
)
optim_wrapper = dict(
    adversaries=dict(
        optimizer=dict(_delete_=True, type="SGD", lr=0.01, momentum=0.9, weight_decay=0.0005)
    )
)
