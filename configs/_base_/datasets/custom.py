# Your own annotations, with detected boxes. Unannotated pairs are negatives.
__own = dict(
    _scope_="mmhoi",
    type="HOIDataset",
    data_root=".",
    split="random",  # Used if ann_file is one file, and not the folder of `mmhoi split`.
    instances="detected",
    pipeline=[dict(type="PackHOIInputs")],
)
train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    sampler=dict(_scope_="mmhoi", type="ResumableSampler"),
    dataset=dict(
        __own, parts=["train"], pipeline=[dict(type="JitterBoxes"), dict(type="PackHOIInputs")]
    ),
)
val_dataloader = dict(
    batch_size=16,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__own, parts=["val"]),
)
test_dataloader = dict(val_dataloader, dataset=dict(__own, parts=["test"]))
val_evaluator = dict(_scope_="mmhoi", type="HOIMetric", metric="hico")
test_evaluator = val_evaluator
