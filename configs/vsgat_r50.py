# VS-GATs' Table 1, on the original split of HICO-DET. 32 images a step; 300 epochs.
_base_ = [
    "_base_/models/faster_rcnn_r50.py",
    "_base_/datasets/hico.py",
    "_base_/schedules/vsgat.py",
    "_base_/default_runtime.py",
]

model = dict(
    head=dict(type="VSGATHead"),
    instances=dict(subject_threshold=0.8, object_threshold=0.3, nms_iou=0.3, max_per_class=10),
    word_vectors="hf://sentence-transformers/all-MiniLM-L6-v2",
    valid_only=True,
)
default_hooks = dict(checkpoint=dict(interval=5000, save_best="hico/full"))
