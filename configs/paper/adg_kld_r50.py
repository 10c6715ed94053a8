# ADG-KLD exactly as the ADG paper prints it (Table 10, Appendix E).
# Batch and length are ../adg_kld_r50.py's.
_base_ = ["../adg_kld_r50.py"]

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
