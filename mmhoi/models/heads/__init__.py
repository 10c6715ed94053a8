"""Heads: maps, instances and pairs in; verb logits and named pair features out."""

from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.models.heads.frequency import FrequencyHead
from mmhoi.models.heads.geometry_head import GeometryHead
from mmhoi.models.heads.language import LanguageHead
from mmhoi.models.heads.pvic import PViCHead
from mmhoi.models.heads.three_branch import ThreeBranchHead
from mmhoi.models.heads.upt import UPTHead
from mmhoi.models.heads.vsgat import VSGATHead

__all__ = [
    "FrequencyHead",
    "GeometryHead",
    "HOIHead",
    "HeadOutput",
    "LanguageHead",
    "PViCHead",
    "ThreeBranchHead",
    "UPTHead",
    "VSGATHead",
]
