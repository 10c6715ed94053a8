"""The one model class, for every head and every detector."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from mmhoi.checkpoint.safety import without_training_keys
from mmhoi.checkpoint.weights import load_weights
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.inference.prompts import MIN_CROPS, Search
from mmhoi.models.adversaries import Adversaries
from mmhoi.models.backbone import Backbone
from mmhoi.models.heads import HeadOutput, HOIHead, LanguageHead
from mmhoi.models.interactions import predictions_of
from mmhoi.models.losses import averaged_over_ranks, mean
from mmhoi.models.scorer import Scorer
from mmhoi.models.transfer import joined_weights, kindred_verbs, rows_by_name
from mmhoi.models.word_vectors import load_word_vectors
from mmhoi.perception import Encoder, Perception
from mmhoi.perception.detectors.building import build_detector
from mmhoi.perception.encoders import CropEncoder, DetectorFeatures
from mmhoi.perception.selection import InstanceSelection
from mmhoi.perception.stage import Tracker
from mmhoi.registry import MODELS, TRANSFORMS, Config, build_with, takes
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import HOIDataSample, batch_of, collate
from mmhoi.structures.groups import map_by_key
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary

Data = dict[str, Any]  # What `collate` returns, or one image's share of it.


class HOIPreprocessor(BaseDataPreprocessor):
    """Moves a loader's batch to the model's device, after joining it if the loader did not."""

    def forward(self, data: Data, training: bool = False) -> Data:
        samples, images = data["data_samples"], data.get("inputs", [])
        return {
            "inputs": [image.to(self.device, non_blocking=True) for image in images],
            "batch": (data.get("batch") or batch_of(samples)).to(self.device),
            "data_samples": samples,
        }


@MODELS.register_module()
class HOIDetector(BaseModel):
    """Pictures in, interactions out: a frozen perception stage, a scorer, and its adversaries.

    Args:
        head: The head's config.
        vocabulary: `Vocabulary.to_dict`. The runner takes it from the training data.
        pipeline: The transforms that `detect` applies. The runner takes them from the test data.
        detector: It, its weights, the long and short side of its input, and ``detector_classes``
            are the arguments of `build_detector`.
        instances: `InstanceSelection`'s settings.
        encoder: The config of an `Encoder`. Without one, a head that names ``feature_channels``
            gets the detector's features.
        backbone: `Backbone`'s settings, for heads that read pixels.
        word_vectors: Where the vectors of class names come from; see `load_word_vectors`.
        word_channels: Set when a checkpoint will supply the word vectors.
        weights_follow: Set when a checkpoint will supply the head's weights, and with them
            the vectors of its captions.
        loss_hooks: The configs of `LossHook` s.
        adversary_steps: The steps that the hooks take for each step of the network.
        fusion: `Scorer`'s settings: ``valid_only``, ``box_score_power`` and ``unseen_bias``.
    """

    def __init__(
        self,
        head: Config,
        vocabulary: Config | None = None,
        pipeline: Sequence[Config] | None = None,
        detector: Config | PathLike | None = None,
        detector_checkpoint: PathLike | None = None,
        detector_scale: Sequence[int] | None = None,
        detector_classes: Sequence[str] | None = None,
        instances: Config | None = None,
        encoder: Config | None = None,
        backbone: Config | None = None,
        word_vectors: PathLike | None = None,
        word_channels: int | None = None,
        weights_follow: bool = False,
        loss_hooks: Sequence[Config] = (),
        adversary_steps: int = 1,
        **fusion: Any,
    ) -> None:
        super().__init__(HOIPreprocessor())
        if vocabulary is None:
            raise InputError(
                "HOIDetector needs mmhoi's runner: set runner_type='mmhoi.HOIRunner' and call "
                "mmengine.registry.RUNNERS.build(cfg), not Runner.from_cfg(cfg)"
            )
        self.vocabulary = Vocabulary.from_dict(vocabulary)
        self.pipeline = pipeline or _plain_pipeline(reads_pixels=backbone is not None)
        checkpoint = None if detector_checkpoint is None else str(detector_checkpoint)
        self.detector, stored_detector = build_detector(
            detector, checkpoint, detector_scale, detector_classes
        )
        self.selection = InstanceSelection(**(instances or {}))
        self.encoder = self._build_encoder(encoder, head)
        words = _word_vectors(word_vectors, word_channels, self.vocabulary)
        self.network = self._build_scorer(head, backbone, words, fusion)
        if isinstance(self.encoder, CropEncoder) and isinstance(self.network.head, LanguageHead):
            self.encoder.rank_with(self.network.head.prior)
            if not weights_follow:
                self.network.head.embed_captions(self.encoder.embed_captions)
        pair_channels = self.network.head.pair_channels
        self.adversaries = Adversaries(loss_hooks, pair_channels, self.vocabulary)
        self.adversary_steps = adversary_steps
        # The runner puts data-parallel wrappers here. As they are no children, no key changes.
        self.players: dict[str, nn.Module] = {
            "network": self.network,
            "adversaries": self.adversaries,
        }
        self.perception_settings = without_training_keys({**stored_detector, "encoder": encoder})
        self._settings = {
            **without_training_keys({"head": head, "instances": instances, "backbone": backbone}),
            "word_channels": None if words is None else words.shape[1],
            **fusion,
        }

    def _build_encoder(self, encoder: Config | None, head: Config) -> Encoder | None:
        if encoder is not None:
            return build_with(encoder, vocabulary=self.vocabulary).requires_grad_(False).eval()
        wanted = takes(head, "feature_channels") and head.get("feature_channels") != 0
        if not wanted or self.detector is None:
            return None
        channels = self.detector.map_channels().get("box")
        return DetectorFeatures(channels) if channels else None

    def _build_scorer(
        self, head: Config, backbone: Config | None, words: Tensor | None, fusion: Config
    ) -> Scorer:
        maps = None if backbone is None else Backbone(self.detector, **backbone)
        return Scorer(
            maps, self._build_head(head, maps, words, self.vocabulary), self.vocabulary, **fusion
        )

    def _build_head(
        self, head: Config, maps: Backbone | None, words: Tensor | None, vocabulary: Vocabulary
    ) -> HOIHead:
        channels = {} if self.encoder is None else self.encoder.channels
        return build_with(
            head,
            vocabulary=vocabulary,
            map_channels=0 if maps is None else maps.channels,
            last_stage=None if maps is None else maps.last_stage,
            feature_channels=channels.get("box", 0),
            encoder_channels=channels,
            word_vectors=words,
        )

    def init_weights(self) -> None:
        """Do nothing: the constructor has set every weight, and no ``init_cfg`` may undo that."""

    def inference_config(self) -> dict[str, Any]:
        """Return arguments that rebuild this model, less its hooks, without reading any file."""
        return {
            **self._settings,
            **self.perception_settings,
            "unseen_bias": self.network.unseen_bias,
            "vocabulary": self.vocabulary.to_dict(),
        }

    # Other classes than those that it was trained on.

    def head_weights_from(self, old: Vocabulary, stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the weights of a head like this one, which had other classes, joined by name.

        A new class keeps the weights that it has here. But with a head that reads text, a new
        verb starts as the old one that is nearest in meaning.
        """
        head, rows = self.network.head, rows_by_name(self.vocabulary, old)
        join = partial(joined_weights, self._blank_head, head.state_dict(), stored, self.vocabulary)
        joined = join(rows)
        if not (isinstance(head, LanguageHead) and isinstance(self.encoder, CropEncoder)):
            return joined
        load_weights(head, joined, "the starting checkpoint")
        head.embed_captions(self.encoder.embed_captions)
        kindred = kindred_verbs(self.vocabulary, head.texts, old, stored["texts"])
        return join(rows | {"verbs": np.where(rows["verbs"] < 0, kindred, rows["verbs"])})

    def _blank_head(self, vocabulary: Vocabulary) -> HOIHead:
        words = _word_vectors(None, self._settings["word_channels"], vocabulary)
        return self._build_head(self._settings["head"], self.network.backbone, words, vocabulary)

    def for_classes(self, vocabulary: Vocabulary, typed: bool = False) -> "HOIDetector":
        """Return a model with a `LanguageHead` that scores just these combinations, untrained.

        Args:
            typed: The user has asked for them, so they are looked for harder, and expected.
        """
        assert isinstance(self.encoder, CropEncoder)
        encoder = {**self.perception_settings["encoder"]}
        encoder["max_crops"] = max(self.encoder.max_crops, MIN_CROPS if typed else 0)
        settings: dict[str, Any] = self._settings | {"encoder": encoder, "valid_only": True}
        settings |= dict.fromkeys(("unseen_bias", "unseen_prior", "swap_objects"), 0)
        with torch.random.fork_rng(devices=[]):
            model = HOIDetector(
                vocabulary=vocabulary.to_dict(),
                pipeline=self.pipeline,
                weights_follow=True,
                **settings,
            )
        model.detector = self.detector
        model.perception_settings = self.perception_settings | {"encoder": encoder}
        weights = model.head_weights_from(self.vocabulary, self.network.head.state_dict())
        head = model.network.head
        assert isinstance(head, LanguageHead)
        head.load_state_dict(weights)
        if typed:
            head.expect(self.vocabulary.join_combinations(vocabulary) < 0)
        return model.to(self.encoder.device).eval()

    def asking(
        self, phrases: Sequence[str] | None, classes: Sequence[str] = ()
    ) -> "Search[HOIDetector]":
        """Return a model that finds only these phrases, or with None all that this one finds.

        Args:
            classes: The names of the boxes that will be given, which this model need not know.
        """
        return Search(self, phrases, classes)

    @property
    def reads_text(self) -> bool:
        """Whether it can be asked for any phrase."""
        return isinstance(self.network.head, LanguageHead)

    @property
    def allowed(self) -> np.ndarray:
        """`Scorer.allowed`."""
        return self.network.allowed.cpu().numpy()

    def cannot_find(self, phrase: str) -> str:
        """Say why a phrase is refused."""
        return (
            f"this model reads no text, and {phrase!r} is none of its verbs followed by one of "
            "its classes. `mmhoi classes` lists those; the default model takes any phrase"
        )

    # From pictures to interactions.

    @property
    def perception(self) -> Perception:
        """The stage that makes instances of pictures."""
        return Perception(self.vocabulary, self.detector, self.selection, self.encoder)

    @torch.no_grad()
    def detect(
        self,
        pictures: Sequence[np.ndarray],
        given: Sequence[Instances] | None = None,
        track: Tracker | None = None,
        recall: Callable[..., np.ndarray] | None = None,
    ) -> list[ImagePrediction]:
        """Return every interaction of (H, W, 3) BGR pictures. The options are `Perception`'s."""
        found = self.perception(pictures, given, track, recall)
        items = [self.prepare(*both) for both in zip(pictures, found, strict=True)]
        return [sample.prediction for sample in self.test_step(collate(items))]

    def prepare(self, picture: np.ndarray, instances: Instances) -> Data:
        """Pair a picture's instances, and run the test pipeline."""
        results = {
            "file_name": "",
            "img_shape": picture.shape[:2],
            "instances": instances,
            "bboxes": instances.boxes,
            "pairs": Pairing(self.vocabulary)(instances.labels),
        }
        if any(step["type"].endswith("LoadImage") for step in self.pipeline):
            results["img"] = picture
        return self.transforms(results)

    @cached_property
    def transforms(self) -> Compose:
        """The built test pipeline."""
        return Compose([TRANSFORMS.build({**step, "_scope_": "mmhoi"}) for step in self.pipeline])

    def test_step(self, data: Data) -> list[HOIDataSample]:
        """Predict. Only pictures of one shape share a pass, as padding shifts their features."""
        if len({image.shape for image in data.get("inputs", [])}) <= 1:
            return super().test_step(data)
        columns = zip(data["inputs"], data["data_samples"], strict=True)
        items = [{"inputs": image, "data_samples": sample} for image, sample in columns]
        return map_by_key(
            lambda group: self.test_step(collate(group)), items, lambda item: item["inputs"].shape
        )

    val_step = test_step

    def forward(
        self,
        inputs: Sequence[Tensor],
        batch: HOIBatch,
        data_samples: Sequence[HOIDataSample] = (),
        mode: str = "tensor",
    ) -> HeadOutput | dict[str, Tensor] | list[HOIDataSample]:
        """Return the head's output, the losses, or the samples with their ``prediction``."""
        if mode == "loss":
            return self.loss(inputs, batch)
        if mode == "predict":
            predictions = predictions_of(data_samples, *self.network.scores(inputs, batch))
            for sample, prediction in zip(data_samples, predictions, strict=True):
                sample.prediction = prediction
            return list(data_samples)
        return self.network(inputs, batch)

    # The two players' training step.

    def train_step(self, data: Data, optim_wrapper: OptimWrapperDict) -> dict[str, Tensor]:
        """Let the network, then its adversaries, step on the features of one backbone pass."""
        if "network" not in optim_wrapper:  # It has nothing to train.
            return {}
        network, inputs = optim_wrapper["network"], self.data_preprocessor(data, True)
        with network.optim_context(self.players["network"]):
            logs = self(**inputs, mode="loss")
        network.update_params(logs["loss"])

        # While gradients accumulate, the adversaries' samples do too.
        if network.should_update() and "adversaries" in optim_wrapper:
            samples, adversaries = self.adversaries.take_samples(), optim_wrapper["adversaries"]
            for step in range(self.adversary_steps):
                with adversaries.optim_context(self.players["adversaries"]):
                    losses = self.players["adversaries"](samples)
                adversaries.update_params(sum(losses.values()))
                if step == 0:  # Later steps have seen these samples already.
                    logs |= losses
        return {name: value.detach() for name, value in logs.items()}

    def loss(self, images: Sequence[Tensor], batch: HOIBatch) -> dict[str, Tensor]:
        """Return the network's ``loss``, its terms, and the figures to log."""
        head, output = self.network.head, self.players["network"](images, batch)
        counts = head.label_counts(output, batch)
        sample_count = torch.ones_like(batch.true_triplets[0]).sum()
        usual = averaged_over_ranks({**counts, "samples": sample_count})
        # A rank with more labels than the others must weigh more in the averaged gradient.
        losses = {
            name: mean(loss * counts[name], usual[name]) if name in counts else loss
            for name, loss in head.loss(output, batch).items()
        }
        labels = next(iter(usual.values()))
        losses |= self.adversaries.network_losses(output.features, batch, labels, usual["samples"])
        terms = (loss for name, loss in losses.items() if name.startswith("loss"))
        total = sum(terms, start=batch.boxes.new_zeros(()))
        norms = {f"{name}_norm": _mean_norm(rows) for name, rows in output.features.items()}
        return {"loss": total, **losses, **norms}


def _mean_norm(features: Tensor) -> Tensor:
    return features.detach().float().norm(dim=1).sum() / max(len(features), 1)


def _plain_pipeline(reads_pixels: bool) -> list[Config]:
    return [{"type": name} for name in ["LoadImage"] * reads_pixels + ["PackHOIInputs"]]


def _word_vectors(
    source: PathLike | None, channels: int | None, vocabulary: Vocabulary
) -> Tensor | None:
    if channels is not None:
        return torch.zeros(len(vocabulary.objects), channels)
    return None if source is None else load_word_vectors(str(source), vocabulary.objects)
