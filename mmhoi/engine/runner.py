"""The runner of HOI models. Read it from the top: the model, the data, then the three runs."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from mmengine.config import Config as RunConfig
from mmengine.device import get_device
from mmengine.optim import OptimWrapper, OptimWrapperDict, _ParamScheduler
from mmengine.runner import BaseLoop, EpochBasedTrainLoop
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.compat.distributed import replicate, wrapper_options
from mmhoi.config_files import MutableConfig
from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.datasets.image_check import check_images
from mmhoi.datasets.sampler import ResumableSampler
from mmhoi.datasets.wrappers import (
    WrappedDataset,
    build_dataset,
    datasets_in,
    joint_vocabulary,
    wrapped_configs,
)
from mmhoi.engine.base_runner import BaseRunner, starting_checkpoint
from mmhoi.engine.optimizers import trains
from mmhoi.engine.overrides import LOADERS, resolve_data_overrides
from mmhoi.engine.schedules import in_iterations
from mmhoi.engine.start import inference_pipeline, model_from, with_scope
from mmhoi.engine.train_loop import HOITrainLoop
from mmhoi.engine.training_record import TrainingRecord
from mmhoi.errors import InputError
from mmhoi.models import HOIDetector
from mmhoi.models.checkpoint import Checkpoint, load_stored_weights
from mmhoi.models.plain import (
    build_plain,
    collate_for,
    describe_plain,
    is_plain,
    load_plain_weights,
    stored_vocabulary,
)
from mmhoi.perception import Perception
from mmhoi.perception.cache import FeatureCache
from mmhoi.perception.selection import InstanceSelection
from mmhoi.registry import MODELS, RUNNERS, Config
from mmhoi.structures.vocabulary import Vocabulary


@RUNNERS.register_module()
class HOIRunner(BaseRunner):
    """Runs an `HOIDetector`, or any other MMEngine model, on our datasets.

    It reads four keys of a config beyond MMEngine's:

    - ``data``: settings for the training, validation and test datasets alike.
    - ``feature_cache``: the ``batch_size`` and ``num_workers`` with which the cache is filled.
    - ``allow_trained_images``: test a checkpoint even on images that it was trained on.
    - ``test_only``: take the classes from the checkpoint, and build no loss hooks.
    """

    vocabulary: Vocabulary  # The model's classes, in which every dataset is given to it.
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
            own = getattr(model, "vocabulary", None)
            self.vocabulary = own if isinstance(own, Vocabulary) else self._training_vocabulary()
            return model
        source, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        checkpoint = {} if source is None else read_checkpoint(source)
        testing = self.cfg.get("test_only") or self._train_dataloader is None
        settings = with_scope(model, self.cfg)
        if is_plain(settings):  # MMEngine loads its weights when the run starts.
            stored = stored_vocabulary(checkpoint, source) if testing else None
            self.vocabulary = stored or self._training_vocabulary()
            self._inherit(checkpoint)
            self._refuse_detected_boxes()
            return build_plain(settings, self.vocabulary)

        settings["pipeline"] = inference_pipeline(self.cfg)
        if testing:
            settings["loss_hooks"] = ()
        if source is None or not testing:
            settings["vocabulary"] = self._training_vocabulary().to_dict()
        if source is None:
            built = MODELS.build(settings)
        else:
            built = model_from(settings, self.cfg, checkpoint, source, resumes)
        self.vocabulary = built.vocabulary
        self._inherit(checkpoint)
        return built

    def _training_vocabulary(self) -> Vocabulary:
        """Return the classes of the training data, and record that data as trained on."""
        if not self.cfg.get("train_dataloader"):
            raise InputError("the classes come from a checkpoint or from training data; give one")
        datasets = datasets_in(self._dataset("train"))
        vocabulary = joint_vocabulary(datasets)
        self.trained_on = TrainingRecord.of(datasets, vocabulary, read=False)
        return vocabulary

    def _refuse_detected_boxes(self) -> None:
        for loader in filter(None, map(self.cfg.get, LOADERS)):
            for own in wrapped_configs(loader.dataset):
                settings = {**own, **self.cfg.get("data", {})}
                if "detected" in settings.get("instances", "") and not settings.get("boxes_file"):
                    raise InputError(
                        f"instances={settings['instances']!r} needs an HOIDetector. For another "
                        "model, set data.instances to 'annotated_pairs' or 'annotated_boxes'"
                    )

    def wrap_model(self, model_wrapper_cfg: Config | None, model: nn.Module) -> nn.Module:
        model.to(get_device())
        if not isinstance(model, HOIDetector):
            return super().wrap_model(model_wrapper_cfg, model) if trains(model) else model
        options = wrapper_options(model_wrapper_cfg, self.cfg)
        for name, player in model.players.items():
            if self.distributed and trains(player):
                model.players[name] = replicate(player, DistributedDataParallel, **options)
        return model

    def load_model(self, checkpoint: Checkpoint, source: str) -> None:
        if isinstance(self.model, HOIDetector):
            start, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
            own_detector = source == start and "model" in self.cfg  # `build_model` has chosen it.
            load_stored_weights(self.model, checkpoint, source, own_detector, adversaries=resumes)
        else:
            load_plain_weights(self.bare_model, self.vocabulary, checkpoint, source)
        self._inherit(checkpoint)

    def resume(self, filename: str, *args: object, **kwargs: object) -> Checkpoint:
        checkpoint = super().resume(filename)
        if "data_digests" not in checkpoint["meta"]:  # The first release kept the images' names.
            record = TrainingRecord.of(datasets_in(self.train_dataset), self.vocabulary, read=False)
            saved = TrainingRecord.from_checkpoint(checkpoint).train_images
            has_inherited = checkpoint["meta"]["cfg"].get("load_from")
            fewer = len(record.train_images) < len(saved) and not has_inherited
            if fewer or not torch.isin(record.train_images, saved).all():
                raise InputError(f"{filename}: cannot resume, as it was trained on other images")
        return checkpoint

    def _inherit(self, checkpoint: Checkpoint) -> None:
        self.inherited |= TrainingRecord.from_checkpoint(checkpoint)
        self.trained_on |= self.inherited

    def describe_model(self) -> MutableConfig:
        source = datasets_in(self.train_dataset)[0].source
        split = {key: getattr(source, key) for key in ("split", "split_seed", "zero_shot")}
        if isinstance(self.model, HOIDetector):
            described = {"model": self.model.inference_config(), "pipeline": self.model.pipeline}
        else:
            config = with_scope(self.cfg.model, self.cfg) if self.cfg.get("model") else None
            described = describe_plain(config, inference_pipeline(self.cfg), self.vocabulary)
        return {**described, "split": {**split, **vars(self.trained_on)}}

    # The data. Each dataset is given the model's classes and its feature cache.

    @cached_property
    def train_dataset(self) -> HOIDataset | WrappedDataset:
        """The training data. Like the other two, it reads no image before `full_init`."""
        return self._model_dataset("train")

    @cached_property
    def val_dataset(self) -> HOIDataset:
        """The validation data."""
        return self._scored_dataset("val")

    @cached_property
    def test_dataset(self) -> HOIDataset:
        """The test data."""
        return self._scored_dataset("test")

    def _scored_dataset(self, stage: str) -> HOIDataset:
        dataset = self._model_dataset(stage)
        if not isinstance(dataset, HOIDataset):
            raise InputError(
                f"{stage}_dataloader.dataset is a wrapper, which only training data may be; "
                "to score several files together, list them as its ann_file"
            )
        if getattr(self.bare_model, "finds_boxes", False):
            dataset.origin = f"found by {self.model_name}"
        return dataset

    def _dataset(self, stage: str, **settings: object) -> HOIDataset | WrappedDataset:
        config = copy.deepcopy(self.cfg[f"{stage}_dataloader"].dataset)
        return build_dataset(config, **{**self.cfg.get("data", {}), **settings})

    def _model_dataset(self, stage: str) -> HOIDataset | WrappedDataset:
        model = self.model
        options = self.cfg.get("feature_cache", {})
        if isinstance(model, HOIDetector):
            cache = FeatureCache(model.perception, model.perception_settings, **options)
        else:  # With no detector and no encoder, it serves only a `boxes_file`.
            perception = Perception(self.vocabulary, None, InstanceSelection(), None)
            cache = FeatureCache(perception, **options)
        return self._dataset(stage, vocabulary=self.vocabulary.to_dict(), cache=cache)

    def build_train_loop(self, loop: BaseLoop | Config) -> BaseLoop:
        if isinstance(self._train_dataloader, Mapping):
            self._train_dataloader = self._loader(self._train_dataloader, self.train_dataset)
        built = super().build_train_loop(loop)
        sampler = built.dataloader.batch_sampler.sampler
        if isinstance(built, EpochBasedTrainLoop) and isinstance(sampler, ResumableSampler):
            sampler.is_endless = False
        return built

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
        defaults = {
            "collate_fn": collate_for(self.bare_model),
            "pin_memory": get_device() == "cuda",
        }
        config = {**defaults, **config, "dataset": dataset}
        if not config.get("num_workers"):
            config["persistent_workers"] = False
        return self.build_dataloader(config, seed=self.seed)

    def build_param_scheduler(
        self, scheduler: Config | Sequence[Config]
    ) -> list[_ParamScheduler] | dict[str, list[_ParamScheduler]]:
        if isinstance(scheduler, Mapping) and not isinstance(self.optim_wrapper, OptimWrapperDict):
            scheduler = scheduler.get("network", scheduler)  # The model has one player.
        return super().build_param_scheduler(scheduler)

    def _build_param_scheduler(
        self, scheduler: Config | Sequence[Config], optim_wrapper: OptimWrapper
    ) -> list[_ParamScheduler]:
        schedulers = scheduler if isinstance(scheduler, Sequence) else [scheduler]
        loop = self.train_loop
        if isinstance(loop, HOITrainLoop):
            schedulers = [
                in_iterations(one, loop) if isinstance(one, dict) else one for one in schedulers
            ]
        elif any(isinstance(one, dict) and one.get("by_images") for one in schedulers):
            raise InputError("a scheduler's by_images needs train_cfg.type='HOITrainLoop'")
        return super()._build_param_scheduler(schedulers, optim_wrapper)

    # The three runs. Each checks what it can before its first step.

    def train(self) -> nn.Module:
        datasets = datasets_in(self.train_dataset)
        check_images(datasets + ([self.val_dataset] if self._val_dataloader else []))
        record = TrainingRecord.of(datasets, self.vocabulary, read=True)
        self.trained_on = self.inherited | record
        return super().train()

    def test(self) -> dict[str, float]:
        source, _ = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        untrained = source is None and not self._has_loaded and isinstance(self._train_loop, dict)
        if untrained and trains(self.model):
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
