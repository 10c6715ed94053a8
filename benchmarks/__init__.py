"""The measurements that the docs report. Run them with tools/benchmark.py."""

from mmhoi.files import data_root

__all__ = ["data_root"]
