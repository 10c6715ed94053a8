# HICO-DET's original split, with detected boxes. A tenth of the training images validate.
# No pixels are read once the feature cache is full.
__hico = dict(
    _scope_="mmhoi",
    type="HOIDataset",
    ann_file="hico_20160224_det/anno_bbox.mat",
    image_dir=["hico_20160224_det/images/train2015", "hico_20160224_det/images/test2015"],
    instances="detected",
    pipeline=[dict(type="PackHOIInputs")],
)
train_dataloader = dict(
    batch_size=32,
    num_workers=2,
    sampler=dict(_scope_="mmhoi", type="ResumableSampler"),
    dataset=dict(__hico, subset="train", split="holdout", parts=["train"]),
)
val_dataloader = dict(
    batch_size=32,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(__hico, subset="train", split="holdout", parts=["val"]),
)
test_dataloader = dict(val_dataloader, dataset=dict(__hico, subset="test"))
val_evaluator = dict(_scope_="mmhoi", type="HOIMetric", metric="hico")
test_evaluator = dict(val_evaluator, image_labels="hico_20160224_det/anno.mat")
