"""Training a plain MMDetection detector whose checkpoint an HOI config can name."""

from functools import cached_property

from mmengine.config import Config, ConfigDict
from torch import nn

from mmhoi.checkpoint.safety import check_embedded, without_training_keys
from mmhoi.checkpoint.weights import load_weights
from mmhoi.compat.ssd import repair_ssd
from mmhoi.config_files import MutableConfig, with_test_pipeline
from mmhoi.engine.base_runner import BaseRunner, starting_checkpoint
from mmhoi.engine.overrides import resolve_data_overrides
from mmhoi.errors import InputError
from mmhoi.perception.detectors.mmdetection import with_class_count
from mmhoi.perception.detectors.weights import read_detector_weights
from mmhoi.registry import DATASETS, RUNNERS


@RUNNERS.register_module()
class DetectorRunner(BaseRunner):
    """Runs any MMDetection config. With a `BoxDataset`, the classes follow from the data.

    As in `HOIRunner`, the config's ``data`` overrides the settings of every dataset.
    ``load_from`` takes the same sources as ``model.detector_checkpoint``, also with other classes.
    """

    @classmethod
    def from_cfg(cls, cfg: Config | MutableConfig) -> "DetectorRunner":
        return super().from_cfg(resolve_data_overrides(cfg))

    def build_model(self, model: ConfigDict) -> nn.Module:
        loaders = (self._train_dataloader, self._val_dataloader, self._test_dataloader)
        for loader in filter(None, loaders):
            loader["dataset"].update(self.cfg.get("data", {}))
        self._data = next(filter(None, loaders))["dataset"]
        if self._data["type"].endswith("BoxDataset"):
            model = ConfigDict(with_class_count(model, len(self.classes)))
        self._model_config = without_training_keys(model)  # A copy: DETR's head edits its config.
        return repair_ssd(super().build_model(model))

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, in the order of the labels."""
        return tuple(DATASETS.build(self._data).metainfo["classes"])

    def load_or_resume(self) -> None:
        source, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        if self._has_loaded or source is None or resumes:
            super().load_or_resume()
            return
        fine_tunes = not isinstance(self._train_loop, dict | None)
        load_weights(self.bare_model, read_detector_weights(source).tensors, source, fine_tunes)
        self._has_loaded = True

    def describe_model(self) -> MutableConfig:
        detector: MutableConfig | None = self._model_config
        if self.cfg.get("test_dataloader") or self.cfg.get("val_dataloader"):
            detector = with_test_pipeline(self._model_config, self.cfg.to_dict())
            scale = None
        else:
            steps = self.cfg.train_dataloader.dataset.get("pipeline", [])
            scale = next((step["scale"] for step in steps if step["type"] == "Resize"), None)
        try:
            check_embedded(detector, "the detector")
        except InputError:  # Training goes on, but users of the checkpoint must name its config.
            detector = None
        classes = {"classes": self.classes}
        return {"dataset_meta": classes, "detector": detector, "detector_scale": scale}
