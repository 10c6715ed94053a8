"""Annotation and prediction files: one module per layout."""

from mmhoi.datasets.formats.cache import cached_annotations
from mmhoi.datasets.formats.native import write_annotations
from mmhoi.datasets.formats.reading import read_annotations

__all__ = ["cached_annotations", "read_annotations", "write_annotations"]
