"""The runners, the training loop, the optimizers, the hooks and the metric."""

from mmhoi.datasets.hoi_dataset import KeptDataset
from mmhoi.engine.calibration import CalibrationHook
from mmhoi.engine.checkpoint_hook import AtomicCheckpointHook
from mmhoi.engine.detector_runner import DetectorRunner
from mmhoi.engine.early_stopping import ResumableEarlyStoppingHook
from mmhoi.engine.leak_probe_hook import LeakProbeHook
from mmhoi.engine.metric import HOIMetric
from mmhoi.engine.muon import Float32Muon
from mmhoi.engine.optimizers import PlayerOptimWrapperConstructor
from mmhoi.engine.runner import HOIRunner
from mmhoi.engine.train_loop import HOITrainLoop
from mmhoi.engine.visualization_hook import HOIVisualizationHook

__all__ = [
    "AtomicCheckpointHook",
    "CalibrationHook",
    "DetectorRunner",
    "Float32Muon",
    "HOIMetric",
    "HOIRunner",
    "HOITrainLoop",
    "HOIVisualizationHook",
    "KeptDataset",
    "LeakProbeHook",
    "PlayerOptimWrapperConstructor",
    "ResumableEarlyStoppingHook",
]
