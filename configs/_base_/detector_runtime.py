# What a plain MMDetection detector needs to train on HOI annotations.
default_scope = "mmdet"
runner_type = "mmhoi.DetectorRunner"
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20),
    checkpoint=dict(_scope_="mmhoi", type="AtomicCheckpointHook", by_epoch=True, interval=1),
    visualization=dict(type="DetVisualizationHook"),
)
visualizer = dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")])
env_cfg = dict(
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl")
)
randomness = dict(seed=0)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
val_evaluator = dict(type="CocoMetric", metric="bbox")
test_evaluator = val_evaluator
