"""The runner of HOI models: it completes the model from the data, or from a checkpoint."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from mmhoi.compat.checkpoints import read_checkpoint
from mmhoi.compat.distributed import replicate
from mmhoi.compat.embedded_config import check_embedded
from mmhoi.compat.runner import RepairedRunner, starting_checkpoint
from mmhoi.compat.strict_loading import load_weights
from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.engine.extraction import attach_detections, describe_instances
from mmhoi.engine.optimizers import trains
from mmhoi.engine.schedules import in_iterations
from mmhoi.engine.trained_images import image_marks, refuse_trained_images
from mmhoi.errors import InputError
from mmhoi.models import HOIDetector
from mmhoi.models.checkpoint import stored_model, without_adversaries
from mmhoi.registry import DATASETS, RUNNERS


@RUNNERS.register_module()
class HOIRunner(RepairedRunner):
    """Reads three keys of a config beyond MMEngine's.

    - ``data``: settings that override those of the training, validation and test datasets.
    - ``allow_trained_images``: test a checkpoint even on images that it was trained on.
    - ``test_only``: take the classes from the checkpoint, and build no loss hooks.
    """

    model: HOIDetector
    _train_dataloader: Any
    _val_dataloader: Any
    _test_dataloader: Any

    def build_model(self, model: Any) -> nn.Module:
        if isinstance(model, nn.Module):
            return model
        model = dict(model)
        source, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        testing = self.cfg.get("test_only") or self._train_dataloader is None
        if testing:
            model["loss_hooks"] = ()
        if source is not None:
            model |= self._supplied_by(source, model)
        if source is None or not (testing or resumes):
            model["vocabulary"] = self.train_dataset.vocabulary.to_dict()
        return super().build_model(model)

    def _supplied_by(self, source: str, model: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments that a checkpoint settles, so that nothing is downloaded."""
        stored = stored_model(read_checkpoint(source), source)
        keys = ["vocabulary", "word_channels", "detector_classes"]
        if model.get("detector") is None and "detector" in stored:
            check_embedded(stored["detector"], source)
            keys.append("detector")
        if model.get("detector_scale") is None:
            keys.append("detector_scale")
        return {key: stored[key] for key in keys if key in stored}

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> nn.Module:
        model.to(get_device())
        options = {"find_unused_parameters": self.cfg.get("find_unused_parameters", False)}
        for name, player in model.players.items():
            if self.distributed and trains(player):
                model.players[name] = replicate(player, DistributedDataParallel, **options)
        return model

    @cached_property
    def train_dataset(self) -> HOIDataset:
        """The training data, which gives a new model its classes."""
        return self._dataset(self.cfg.train_dataloader.dataset)

    def _dataset(self, config: Mapping[str, Any], **settings: Any) -> HOIDataset:
        return DATASETS.build({**copy.deepcopy(config), **self.cfg.get("data", {}), **settings})

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(self._train_dataloader, dict):
            self._check_same_classes(self.train_dataset.vocabulary.to_dict(), "the training data")
            self._train_dataloader = self._loader(self._train_dataloader, self.train_dataset)
        return super().build_train_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        if isinstance(self._val_dataloader, dict):
            self._val_dataloader = self._loader(self._val_dataloader)
        return super().build_val_loop(loop)

    def build_test_loop(self, loop: Any) -> Any:
        if isinstance(self._test_dataloader, dict):
            self._test_dataloader = self._loader(self._test_dataloader)
        return super().build_test_loop(loop)

    def _loader(self, config: dict[str, Any], dataset: HOIDataset | None = None) -> Any:
        if dataset is None:
            dataset = self._dataset(config["dataset"], vocabulary=self.model.vocabulary.to_dict())
        config = {**config, "dataset": dataset}
        if not config.get("num_workers"):
            config["persistent_workers"] = False
        return self.build_dataloader(config, seed=self.seed)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        # By now the weights are loaded, and no loader has started its workers.
        if fn_name == "before_train":
            self.prepare(self.train_dataloader.dataset)
        if fn_name in ("before_train", "before_val") and self._val_loop is not None:
            self.prepare(self.val_dataloader.dataset)
        if fn_name == "before_test":
            self._check_testable(self.test_dataloader.dataset)
            self.prepare(self.test_dataloader.dataset)
        super().call_hook(fn_name, **kwargs)

    def prepare(self, dataset: HOIDataset) -> None:
        """Fill the feature cache if the dataset needs it, and note where its boxes come from."""
        if dataset.instance_source == "detected" and dataset.detections is None:
            attach_detections(dataset, self.model)
        self.message_hub.update_info("instances", describe_instances(dataset, self.model))

    def extract(self) -> int:
        """Fill the feature cache for every dataset that needs it, and return how many do."""
        self.load_or_resume()
        loaders = (self.cfg.get(f"{stage}_dataloader") for stage in ("train", "val", "test"))
        vocabulary = self.model.vocabulary.to_dict()
        datasets = [self._dataset(one.dataset, vocabulary=vocabulary) for one in loaders if one]
        for dataset in datasets:
            self.prepare(dataset)
        return sum(dataset.detections is not None for dataset in datasets)

    def _check_testable(self, dataset: HOIDataset) -> None:
        source, _ = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        if source is None and trains(self.model.network) and isinstance(self._train_loop, dict):
            raise InputError("name a checkpoint to test: this model has weights to learn")
        if not self.cfg.get("allow_trained_images"):
            names = dataset.annotations.file_names
            refuse_trained_images(names, self._trained_images(), source or "this model")

    def _trained_images(self) -> torch.Tensor:
        marks = [self._loaded_images] if self._has_loaded else []
        if "train_dataset" in vars(self):
            marks.append(image_marks(self.train_dataset.annotations.file_names))
        return torch.cat(marks).unique() if marks else torch.zeros(0, dtype=torch.int64)

    def load_model(self, checkpoint: dict[str, Any], source: str) -> None:
        self._check_same_classes(stored_model(checkpoint, source)["vocabulary"], source)
        self._loaded_images = checkpoint["meta"]["split"]["train_images"]
        weights = checkpoint["state_dict"]
        if not starting_checkpoint(self.work_dir, self._load_from, self._resume)[1]:
            weights = without_adversaries(weights)
            weights |= self.model.adversaries.state_dict(prefix="adversaries.")
        load_weights(self.model, weights, source)

    def _check_same_classes(self, vocabulary: Mapping[str, Any], source: str) -> None:
        for kind in ("objects", "verbs"):
            if tuple(vocabulary[kind]) != getattr(self.model.vocabulary, kind):
                raise InputError(f"{source}: its {kind} are not the model's, or not in that order")

    def describe_model(self) -> dict[str, Any]:
        source = self.train_dataset.source
        split = {key: getattr(source, key) for key in ("split", "split_seed", "zero_shot")}
        return {
            "model": self.model.inference_config(),
            "pipeline": self._inference_pipeline(),
            "split": {**split, "train_images": self._trained_images()},
            "cfg": self.cfg.to_dict(),
        }

    def _inference_pipeline(self) -> list[dict[str, Any]]:
        if loader := self.cfg.get("test_dataloader") or self.cfg.get("val_dataloader"):
            return {**loader.dataset, **self.cfg.get("data", {})}["pipeline"]
        kept = ("LoadImage", "ResizeLongSide", "PackHOIInputs")
        return [step for step in self.cfg.train_dataloader.dataset.pipeline if step.type in kept]

    def _build_param_scheduler(self, scheduler: Any, optim_wrapper: OptimWrapper) -> list[Any]:
        schedulers = scheduler if isinstance(scheduler, Sequence) else [scheduler]
        loop = self.train_loop
        in_steps = [in_iterations(s, loop) if isinstance(s, dict) else s for s in schedulers]
        return super()._build_param_scheduler(in_steps, optim_wrapper)
