"""Parts that a package outside mmhoi might register, and hooks that watch or spoil a run."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import torch
from mmcv.transforms import BaseTransform
from mmengine.hooks import Hook
from torch import nn

from mmhoi.errors import InputError
from mmhoi.models import HeadOutput, HOIHead, LossHook
from mmhoi.registry import HOOKS, MODELS, TRANSFORMS


@MODELS.register_module()
class BoxHead(HOIHead):
    def __init__(self, vocabulary, batch_norm=False, note=None):
        super().__init__()
        self.pair_channels = {"boxes": 16}
        self.layer, self.classifier = nn.Linear(8, 16), nn.Linear(16, len(vocabulary.verbs))
        self.norm = nn.BatchNorm1d(16) if batch_norm else nn.Identity()

    def forward(self, maps, batch):
        feature = self.norm(self.layer(batch.boxes[batch.pairs].flatten(1) / 100)).relu()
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
        if runner.distributed:
            cap = runner.model.players["network"].bucket_bytes_cap
            print(f"buckets of {cap >> 20} MB", flush=True)


@HOOKS.register_module()
class Fault(Hook):
    """At one iteration, on the last rank: ``nan``, ``stall``, ``die`` or ``die_saving``."""

    def __init__(self, kind, iteration):
        self.kind, self.iteration = kind, iteration

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if batch_idx + 1 != self.iteration:
            return
        if self.kind == "die_saving":
            torch.save = lambda _, file: (file.write(b"half"), file.flush(), die())
        elif self.kind == "stall":
            time.sleep(120)
        elif runner.rank == runner.world_size - 1 and self.kind == "die":
            die()
        elif runner.rank == runner.world_size - 1:
            next(runner.model.network.parameters()).data.fill_(torch.nan)


@HOOKS.register_module()
class NoteEpochs(Hook):
    def note(self, runner, event):
        with Path(runner.work_dir, "epochs.txt").open("a") as file:
            print(event, runner.epoch, runner.iter, file=file)

    def before_train_epoch(self, runner):
        self.note(runner, "begin")

    def after_train_epoch(self, runner):
        self.note(runner, "last" if self.is_last_train_epoch(runner) else "end")

    def before_val(self, runner):
        self.note(runner, "val")


@HOOKS.register_module()
class CountCollectives(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.start = torch.distributed.group.WORLD._get_sequence_number_for_group()

    def after_train_iter(self, runner, **_):
        count = torch.distributed.group.WORLD._get_sequence_number_for_group() - self.start
        print(f"iteration {runner.iter + 1}: {count} collectives", flush=True)


@HOOKS.register_module()
class Overflow(Hook):
    """At some iterations, the head's first layer gives more than float16 can hold."""

    def __init__(self, iterations):
        self.iterations = iterations

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        factor = 1e9 if batch_idx + 1 in self.iterations else 1
        layer = runner.model.network.head.layer
        self.handle = layer.register_forward_hook(lambda _, inputs, output: output * factor)

    def after_train_iter(self, runner, **_):
        self.handle.remove()


@TRANSFORMS.register_module()
class BreakImage(BaseTransform):
    """Fails on one image for as long as a file exists, as a picture damaged in mid-run would."""

    def __init__(self, name, while_exists):
        self.name, self.flag = name, Path(while_exists)

    def transform(self, results):
        if results["file_name"] == self.name and self.flag.exists():
            raise InputError(f"{self.name}: not a readable picture")
        return results


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@HOOKS.register_module()
class SendSignal(Hook):
    """At one iteration, the last rank gets a signal, and so do its loader's workers."""

    def __init__(self, name, iteration, stage="train"):
        self.number, self.iteration, self.stage = signal.Signals[name], iteration, stage

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.send(runner, self.stage == "train" and runner.iter + 1 == self.iteration)

    def before_val(self, runner):
        self.send(runner, self.stage == "val" and runner.iter == self.iteration)

    def send(self, runner, is_due):
        if is_due and runner.rank == runner.world_size - 1:
            for process in [*multiprocessing.active_children(), multiprocessing.current_process()]:
                os.kill(process.pid, self.number)
                time.sleep(0.1)
