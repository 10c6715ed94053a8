# The Frequency model of the ADG paper's Table 3. It counts labels, and reads no image.
# `mmhoi test` needs no checkpoint; `mmhoi train` takes one iteration, to write one.
_base_ = ["_base_/datasets/hico_novel.py", "_base_/default_runtime.py"]

model = dict(_scope_="mmhoi", type="HOIDetector", head=dict(type="FrequencyHead"))

val_dataloader = dict(
    batch_size=256, num_workers=0, dataset=dict(pipeline=[dict(type="PackHOIInputs")])
)
train_dataloader = val_dataloader
test_dataloader = val_dataloader
optim_wrapper = dict(constructor="mmhoi.PlayerOptimWrapperConstructor")
train_cfg = dict(_scope_="mmhoi", type="HOITrainLoop", max_iters=1)
