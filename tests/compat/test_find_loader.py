import pkgutil

from mmengine.model import revert_sync_batchnorm
from torch import nn

import mmhoi.registry  # noqa: F401


def test_a_runner_can_wrap_a_model_without_what_python_3_14_removed(monkeypatch):
    monkeypatch.delattr(pkgutil, "find_loader", raising=False)
    assert not isinstance(revert_sync_batchnorm(nn.SyncBatchNorm(2)), nn.SyncBatchNorm)
