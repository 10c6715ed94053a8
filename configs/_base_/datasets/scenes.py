# The generated scenes under a random split, scored by mAP.
__scenes = dict(
    _scope_="mmhoi", type="SceneDataset", count=6000, split="random", instances="annotated_pairs"
)
__read = [dict(type="LoadImage"), dict(type="ResizeLongSide", size=64)]
__pack = [dict(type="PackHOIInputs")]

train_dataloader = dict(
    batch_size=32,
    num_workers=0,
    sampler=dict(_scope_="mmhoi", type="ResumableSampler"),
    dataset=dict(__scenes, parts=["train"], pipeline=[*__read, dict(type="RandomMirror"), *__pack]),
)
val_dataloader = dict(
    batch_size=64,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__scenes, parts=["val"], pipeline=__read + __pack),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], parts=["test"]))
val_evaluator = dict(_scope_="mmhoi", type="HOIMetric", metric="hico")
test_evaluator = val_evaluator
