"""The runner of HOI models. Read it from the top: the model, the data, then the three runs."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from mmengine.config import Config as RunConfig
from mmengine.device import get_device
from mmengine.optim import OptimWrapper, _ParamScheduler
from mmengine.runner import BaseLoop
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.compat.distributed import replicate, wrapper_options
from mmhoi.config_files import MutableConfig
from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.datasets.image_check import check_images
from mmhoi.datasets.wrappers import (
    WrappedDataset,
    build_dataset,
    datasets_in,
    joint_vocabulary,
    wrapped_configs,
)
from mmhoi.engine.base_runner import BaseRunner, starting_checkpoint
from mmhoi.engine.optimizers import trains
from mmhoi.engine.overrides import resolve_data_overrides
from mmhoi.engine.schedules import in_iterations
from mmhoi.engine.start import model_from
from mmhoi.engine.training_record import TrainingRecord
from mmhoi.errors import InputError
from mmhoi.models import HOIDetector
from mmhoi.models.checkpoint import Checkpoint, load_stored_weights
from mmhoi.perception.cache import FeatureCache
from mmhoi.registry import MODELS, RUNNERS, Config
from mmhoi.structures.data_sample import collate

INFERENCE_STEPS = ("LoadImage", "ResizeLongSide", "PackHOIInputs")


@RUNNERS.register_module()
class HOIRunner(BaseRunner):
    """Reads four keys of a config beyond MMEngine's.

    - ``data``: settings for the training, validation and test datasets alike.
    - ``feature_cache``: the ``batch_size`` and ``num_workers`` with which the cache is filled.
    - ``allow_trained_images``: test a checkpoint even on images that it was trained on.
    - ``test_only``: take the classes from the checkpoint, and build no loss hooks.
    """

    model: HOIDetector
    _train_dataloader: Config | DataLoader | None
    _val_dataloader: Config | DataLoader | None
    _test_dataloader: Config | DataLoader | None
    inherited = TrainingRecord()  # What the starting checkpoint was trained on.
    trained_on = TrainingRecord()  # That, and this run's data.

    @classmethod
    def from_cfg(cls, cfg: RunConfig | MutableConfig) -> "HOIRunner":
        return super().from_cfg(resolve_data_overrides(cfg))

    # The model. Once built, it has its classes, its pipeline and its weights.

    def build_model(self, model: nn.Module | Config) -> nn.Module:
        if isinstance(model, nn.Module):
            return model
        source, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        checkpoint = None if source is None else read_checkpoint(source)
        testing = self.cfg.get("test_only") or self._train_dataloader is None
        settings = {**model, "pipeline": self._inference_pipeline()}
        if testing:
            settings["loss_hooks"] = ()
        if checkpoint is None or not testing:
            datasets = datasets_in(self._dataset("train"))
            vocabulary = joint_vocabulary(datasets)
            settings["vocabulary"] = vocabulary.to_dict()
            self.trained_on = TrainingRecord.of(datasets, vocabulary, read=False)
        if source is None or checkpoint is None:
            return MODELS.build(settings)
        built = model_from(settings, self.cfg, checkpoint, source, resumes)
        self._inherit(checkpoint)
        return built

    def wrap_model(self, model_wrapper_cfg: Config | None, model: HOIDetector) -> nn.Module:
        model.to(get_device())
        options = wrapper_options(model_wrapper_cfg, self.cfg)
        for name, player in model.players.items():
            if self.distributed and trains(player):
                model.players[name] = replicate(player, DistributedDataParallel, **options)
        return model

    def load_model(self, checkpoint: Checkpoint, source: str) -> None:
        start, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        own_detector = source == start and "model" in self.cfg  # `build_model` has chosen it.
        load_stored_weights(self.model, checkpoint, source, own_detector, adversaries=resumes)
        self._inherit(checkpoint)

    def resume(self, filename: str, *args: object, **kwargs: object) -> Checkpoint:
        checkpoint = super().resume(filename)
        if "data_digests" not in checkpoint["meta"]:  # The first release kept the images' names.
            record = TrainingRecord.of(
                datasets_in(self.train_dataset), self.model.vocabulary, read=False
            )
            saved = TrainingRecord.from_checkpoint(checkpoint).train_images
            has_inherited = checkpoint["meta"]["cfg"].get("load_from")
            fewer = len(record.train_images) < len(saved) and not has_inherited
            if fewer or not torch.isin(record.train_images, saved).all():
                raise InputError(f"{filename}: cannot resume, as it was trained on other images")
        return checkpoint

    def _inherit(self, checkpoint: Checkpoint) -> None:
        self.inherited |= TrainingRecord.from_checkpoint(checkpoint)
        self.trained_on |= self.inherited

    def _inference_pipeline(self) -> list[Config]:
        """Return the test transforms or, with no test data, the non-random training transforms."""
        eval_loader = self.cfg.get("test_dataloader") or self.cfg.get("val_dataloader")
        dataset = wrapped_configs((eval_loader or self.cfg.train_dataloader).dataset)[0]
        steps = {**dataset, **self.cfg.get("data", {})}.get("pipeline", [])
        return [step for step in steps if eval_loader or step["type"] in INFERENCE_STEPS]

    def describe_model(self) -> MutableConfig:
        source = datasets_in(self.train_dataset)[0].source
        split = {key: getattr(source, key) for key in ("split", "split_seed", "zero_shot")}
        return {
            "model": self.model.inference_config(),
            "pipeline": self.model.pipeline,
            "split": {**split, **vars(self.trained_on)},
        }

    # The data. Each dataset is given the model's classes and its feature cache.

    @cached_property
    def train_dataset(self) -> HOIDataset | WrappedDataset:
        """The training data. Like the other two, it reads no image before `full_init`."""
        return self._dataset("train", **self._model_settings())

    @cached_property
    def val_dataset(self) -> HOIDataset:
        """The validation data."""
        return self._scored_dataset("val")

    @cached_property
    def test_dataset(self) -> HOIDataset:
        """The test data."""
        return self._scored_dataset("test")

    def _scored_dataset(self, stage: str) -> HOIDataset:
        dataset = self._dataset(stage, **self._model_settings())
        if not isinstance(dataset, HOIDataset):
            raise InputError(
                f"{stage}_dataloader.dataset is a wrapper, which only training data may be; "
                "to score several files together, list them as its ann_file"
            )
        return dataset

    def _dataset(self, stage: str, **settings: object) -> HOIDataset | WrappedDataset:
        config = copy.deepcopy(self.cfg[f"{stage}_dataloader"].dataset)
        return build_dataset(config, **{**self.cfg.get("data", {}), **settings})

    def _model_settings(self) -> dict[str, object]:
        model = self.model
        options = self.cfg.get("feature_cache", {})
        cache = FeatureCache(model.perception, model.perception_settings, **options)
        return {"vocabulary": model.vocabulary.to_dict(), "cache": cache}

    def build_train_loop(self, loop: BaseLoop | Config) -> BaseLoop:
        if isinstance(self._train_dataloader, Mapping):
            self._train_dataloader = self._loader(self._train_dataloader, self.train_dataset)
        return super().build_train_loop(loop)

    def build_val_loop(self, loop: BaseLoop | Config) -> BaseLoop:
        if isinstance(self._val_dataloader, Mapping):
            self._val_dataloader = self._loader(self._val_dataloader, self.val_dataset)
        return super().build_val_loop(loop)

    def build_test_loop(self, loop: BaseLoop | Config) -> BaseLoop:
        if isinstance(self._test_dataloader, Mapping):
            self._test_dataloader = self._loader(self._test_dataloader, self.test_dataset)
        return super().build_test_loop(loop)

    def _loader(self, config: Config, dataset: HOIDataset | WrappedDataset) -> DataLoader:
        dataset.full_init()
        defaults = {"collate_fn": collate, "pin_memory": get_device() == "cuda"}
        config = {**defaults, **config, "dataset": dataset}
        if not config.get("num_workers"):
            config["persistent_workers"] = False
        return self.build_dataloader(config, seed=self.seed)

    def _build_param_scheduler(
        self, scheduler: Config | Sequence[Config], optim_wrapper: OptimWrapper
    ) -> list[_ParamScheduler]:
        schedulers = scheduler if isinstance(scheduler, Sequence) else [scheduler]
        loop = self.train_loop
        converted = [
            in_iterations(one, loop) if isinstance(one, dict) else one for one in schedulers
        ]
        return super()._build_param_scheduler(converted, optim_wrapper)

    # The three runs. Each checks what it can before its first step.

    def train(self) -> nn.Module:
        datasets = datasets_in(self.train_dataset)
        check_images(datasets + ([self.val_dataset] if self._val_dataloader else []))
        record = TrainingRecord.of(datasets, self.model.vocabulary, read=True)
        self.trained_on = self.inherited | record
        return super().train()

    def test(self) -> dict[str, float]:
        source, _ = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        untrained = source is None and not self._has_loaded and isinstance(self._train_loop, dict)
        if untrained and trains(self.model.network):
            raise InputError("name a checkpoint to test: this model has weights to learn")
        dataset = self.test_dataset
        model = source or "this model"
        check_images([dataset])
        if not self.cfg.get("allow_trained_images"):
            self.trained_on.check_images_unseen(dataset, model)
        metrics = self.cfg.test_evaluator
        for metric in metrics if isinstance(metrics, Sequence) else [metrics]:
            if protocol := metric.get("zero_shot"):
                self.trained_on.check_classes_unseen(
                    dataset.annotations.vocabulary, protocol, model
                )
        return super().test()

    def extract(self) -> int:
        """Fill the feature cache for every dataset that needs it, and return how many do."""
        datasets = []
        for stage in ("train", "val", "test"):
            if self.cfg.get(f"{stage}_dataloader"):
                datasets += datasets_in(getattr(self, f"{stage}_dataset"))
        check_images(datasets)
        for dataset in datasets:
            dataset.full_init()
        return sum(dataset.cached is not None for dataset in datasets)
