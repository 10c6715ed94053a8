"""Parts that a package outside mmhoi might register, and hooks that watch or spoil a run."""

import os
import signal
from pathlib import Path

import torch
from mmcv.transforms import BaseTransform
from mmengine.hooks import Hook
from torch import nn

from mmhoi.models import HeadOutput, HOIHead, LossHook
from mmhoi.registry import HOOKS, MODELS, TRANSFORMS


@MODELS.register_module()
class BoxHead(HOIHead):
    def __init__(self, vocabulary):
        super().__init__()
        self.pair_channels = {"boxes": 16}
        self.layer, self.classifier = nn.Linear(8, 16), nn.Linear(16, len(vocabulary.verbs))

    def forward(self, maps, batch):
        feature = self.layer(batch.boxes[batch.pairs].flatten(1) / 100).relu()
        return HeadOutput({"verb": self.classifier(feature)}, {"boxes": feature})


@MODELS.register_module()
class Sparsity(LossHook):
    def network_loss(self, samples, label_count):
        return {"loss": samples.features.abs().sum() / label_count.clamp(min=1)}


@TRANSFORMS.register_module()
class NoteImage(BaseTransform):
    def __init__(self, log):
        self.log = Path(log)

    def transform(self, results):
        with self.log.open("a") as file:
            print(results["file_name"], file=file)
        return results


@HOOKS.register_module()
class SaveEachRank(Hook):
    def after_train(self, runner):
        torch.save(runner.model.state_dict(), Path(runner.work_dir, f"rank{runner.rank}.pth"))


@HOOKS.register_module()
class Fault(Hook):
    """At one iteration, on the last rank: ``nan``, ``die``, or ``die_saving``."""

    def __init__(self, kind, iteration):
        self.kind, self.iteration = kind, iteration

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if batch_idx + 1 != self.iteration:
            return
        if self.kind == "die_saving":
            torch.save = lambda _, file: (file.write(b"half"), file.flush(), die())
        elif runner.rank == runner.world_size - 1 and self.kind == "die":
            die()
        elif runner.rank == runner.world_size - 1:
            next(runner.model.network.parameters()).data.fill_(torch.nan)


def die():
    os.kill(os.getpid(), signal.SIGKILL)
