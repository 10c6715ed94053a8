# A control for the novel split: the baseline, with every object painted over.
_base_ = ["../baseline_r50.py"]

__hide, __pack = [dict(type="HideObjects")], [dict(type="PackHOIInputs")]
__train = _base_.train_dataloader.dataset.pipeline[:-1]
__test = _base_.test_dataloader.dataset.pipeline[:-1]
train_dataloader = dict(dataset=dict(pipeline=__train[:2] + __hide + __train[2:] + __pack))
val_dataloader = dict(dataset=dict(pipeline=__test + __hide + __pack))
test_dataloader = val_dataloader
