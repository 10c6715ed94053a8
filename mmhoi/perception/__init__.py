"""From pictures to instances and their named features: detect, select, encode."""

import mmhoi.registry  # noqa: F401 - supplies the ops without which mmdet.models does not import
from mmhoi.perception.detectors import BoxDetector, BoxMap, Detections
from mmhoi.perception.encoders import Encoder
from mmhoi.perception.stage import Perception

__all__ = ["BoxDetector", "BoxMap", "Detections", "Encoder", "Perception"]
