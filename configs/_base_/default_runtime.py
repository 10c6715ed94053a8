default_scope = "mmhoi"
runner_type = "mmhoi.HOIRunner"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(_scope_="mmhoi", type="AtomicCheckpointHook", interval=1000, max_keep_ckpts=2),
    visualization=dict(_scope_="mmhoi", type="HOIVisualizationHook"),
)
visualizer = dict(
    _scope_="mmhoi", type="HOIVisualizer", vis_backends=[dict(type="LocalVisBackend")]
)
log_processor = dict(
    window_size=50, by_epoch=False, mean_pattern=r".*(loss|time|norm|divergence).*"
)
env_cfg = dict(
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),  # gloo where there is no GPU
)
randomness = dict(seed=0)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")

# Settings here override those of the training, validation and test datasets alike.
data = dict()
load_from = None
resume = False
