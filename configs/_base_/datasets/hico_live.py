# HICO-DET with DETR's augmentation. The detector runs in every step, and nothing is cached.
# All training images train, and the last checkpoint is the result.
__hico = dict(
    _scope_="mmhoi",
    type="HOIDataset",
    ann_file="hico_20160224_det/anno_bbox.mat",
    image_dir=["hico_20160224_det/images/train2015", "hico_20160224_det/images/test2015"],
    instances="detected_live",
    ignore_invalid=True,
)
__zoom = [
    dict(type="mmhoi.ResizeShortSide", size=[400, 500, 600]),
    dict(type="mmhoi.CropPairs", min_size=384, max_size=600),
]
__augment = [
    dict(type="RandomMirror"),
    dict(type="JitterColors", amount=0.4),
    dict(type="RandomApply", transforms=__zoom, prob=0.5),
    dict(type="ResizeShortSide", size=list(range(480, 801, 32)), max_size=1333),
]
__read = [dict(type="LoadImage")]
__pack = [dict(type="PackHOIInputs")]

train_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(_scope_="mmhoi", type="ResumableSampler"),
    dataset=dict(__hico, subset="train", pipeline=__read + __augment + __pack),
)
test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__hico, subset="test", pipeline=__read + __pack),
)
test_evaluator = dict(
    _scope_="mmhoi", type="HOIMetric", metric="hico", image_labels="hico_20160224_det/anno.mat"
)
