"""Annotation and prediction files: one module per layout."""

from mmhoi.formats.cache import cached_annotations
from mmhoi.formats.native import write_annotations
from mmhoi.formats.reading import read_annotations

__all__ = ["cached_annotations", "read_annotations", "write_annotations"]
