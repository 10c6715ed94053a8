# UPT with CADG-JSD on its pair tokens: the novel split of HICO-DET, with true boxes and cached
# features. 16 images a step; 20 epochs. `model.loss_hooks=[]` gives the plain model.
_base_ = [
    "../_base_/models/upt.py",
    "../_base_/datasets/hico_novel.py",
    "../_base_/schedules/upt.py",
    "../_base_/default_runtime.py",
]

model = dict(
    # COCO's DETR: one that was fine-tuned on HICO-DET has seen this split's test images.
    detector_checkpoint="hf://facebook/detr-resnet-50",
    loss_hooks=[dict(type="CADGJSD", feature="pair")],
    valid_only=False,
)
__cached = dict(batch_size=16, dataset=dict(pipeline=[dict(type="PackHOIInputs")]))
train_dataloader = val_dataloader = test_dataloader = __cached
default_hooks = dict(checkpoint=dict(save_best="unseen/area"))
