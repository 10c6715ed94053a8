# HICO-DET's novel split, with true boxes and the annotated pairs (the ADG paper's Table 3).
__hico = dict(
    _scope_="mmhoi",
    type="HOIDataset",
    ann_file="hico_20160224_det/anno_bbox.mat",
    image_dir=["hico_20160224_det/images/train2015", "hico_20160224_det/images/test2015"],
    split="novel",
    split_seed=0,
    instances="annotated_pairs",
)
__read = [dict(type="LoadImage"), dict(type="ResizeLongSide", size=640)]
__augment = [
    dict(type="RandomMirror"),
    dict(type="JitterBoxes"),
    dict(type="SamplePairs", count=16),
]
__pack = [dict(type="PackHOIInputs")]

train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(_scope_="mmhoi", type="ResumableSampler"),
    dataset=dict(__hico, parts=["train"], pipeline=__read + __augment + __pack),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__hico, parts=["trainval", "testval"], pipeline=__read + __pack),
)
test_dataloader = dict(
    val_dataloader,
    dataset=dict(__hico, parts=["trainval", "testval", "test"], pipeline=__read + __pack),
)
val_evaluator = dict(_scope_="mmhoi", type="HOIMetric", metric="recall")
test_evaluator = dict(val_evaluator, main_parts=["test"])
