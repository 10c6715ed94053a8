"""Inference from Python."""

from mmhoi.apis.inferencer import HOIInferencer
from mmhoi.apis.results import HOIResult

__all__ = ["HOIInferencer", "HOIResult"]
