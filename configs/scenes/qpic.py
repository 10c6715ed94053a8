# A small QPIC, trained from scratch on the generated scenes: 32 images a step, 10 epochs.
_base_ = ["../_base_/datasets/scenes.py", "../_base_/default_runtime.py"]

# MMCV's default dropout_layer is that of whichever DETR the process has built before.
__attention = dict(embed_dims=64, num_heads=4, batch_first=True, dropout_layer=None)
__layer = dict(self_attn_cfg=__attention, ffn_cfg=dict(embed_dims=64, feedforward_channels=128))
model = dict(
    _scope_="mmhoi",
    type="QPIC",
    detr=dict(
        _scope_="mmdet",
        type="DETR",
        num_queries=4,
        data_preprocessor=dict(type="DetDataPreprocessor", mean=[127.5] * 3, std=[64.0] * 3),
        backbone=dict(
            type="ResNet",
            depth=18,
            stem_channels=16,
            base_channels=16,
            num_stages=2,
            strides=(1, 2),
            dilations=(1, 1),
            out_indices=(1,),
            norm_cfg=dict(type="GN", num_groups=4),
        ),
        neck=dict(
            type="ChannelMapper", in_channels=[32], out_channels=64, kernel_size=1, act_cfg=None
        ),
        positional_encoding=dict(num_feats=32, temperature=20, normalize=True),
        encoder=dict(num_layers=1, layer_cfg=__layer),
        decoder=dict(num_layers=2, layer_cfg=dict(__layer, cross_attn_cfg=__attention)),
        bbox_head=dict(type="DETRHead", num_classes=13, embed_dims=64),
    ),
)
optim_wrapper = dict(
    constructor="mmhoi.PlayerOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.01),
    clip_grad=dict(max_norm=0.1),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_images=True, end=2000),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_epochs=10, val_interval=5)
