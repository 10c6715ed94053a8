"""Encoders: an image and its boxes in; named features out."""

from mmhoi.perception.encoders.base import DetectorFeatures, Encoder
from mmhoi.perception.encoders.crops import CropEncoder
from mmhoi.perception.encoders.grid import GridFeatures

__all__ = ["CropEncoder", "DetectorFeatures", "Encoder", "GridFeatures"]
