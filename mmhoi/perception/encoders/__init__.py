"""Encoders: a picture and its boxes in; named features out."""

from mmhoi.perception.encoders.base import Encoder
from mmhoi.perception.encoders.crops import CropEncoder
from mmhoi.perception.encoders.detector_features import DetectorFeatures

__all__ = ["CropEncoder", "DetectorFeatures", "Encoder"]
