"""Verbs as text: what a vision-language model sees in a pair's crop, on top of a layout prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.models.heads.layout_prior import LayoutPrior, Prior, cells, first_rows
from mmhoi.models.losses import verb_loss
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.names import join_names
from mmhoi.structures.phrases import captions
from mmhoi.structures.vocabulary import Vocabulary

PARTS = ("prior", "adapter")
INTERACTS_WEIGHT = 0.25
SURE = 2.0  # Boxes cannot make a pair more likely than this logit to show a caption.


@dataclass(frozen=True)
class Fusion:
    """How a verb's logit is made. The defaults calibrate DETR and SigLIP 2 (base, 224).

    A caption's *evidence* is its match with the crop, less part of the match of the best
    everyday caption: 0 where it describes the crop as well as captions usually do.

    Attributes:
        background: How much of that best match is taken off.
        usual_match: What that match usually is.
        gain: The weight of the evidence on top of the prior.
        neutral: The evidence that leaves the prior as it is.
        plain_sight: The logit that evidence 0 gives by itself, however rare the verb.
        plain_sight_layout: The weight, in that, of the logit that the pair interacts at all.
        unlooked: Added to the prior of a pair that the encoder did not look at.
        subject_score: The weight of the logarithm of the subject's detection score.
        object_score: The same for the object.
        typed: Added for a typed phrase that is no combination of the model's: whoever asks for
            something expects it to be there.
    """

    background: float = 0.75
    usual_match: float = 15.0
    gain: float = 0.4
    neutral: float = -3.2
    plain_sight: float = -0.3
    plain_sight_layout: float = 0.5
    unlooked: float = -1.5
    subject_score: float = 5.0
    object_score: float = 2.0
    typed: float = 1.5


class Adapter(nn.Module):
    """What training on pictures adds to the logits. It starts at nothing.

    Args:
        cues: How many (P, V) terms of the fusion each verb may weigh anew.
    """

    def __init__(self, vocabulary: Vocabulary, channels: int, crop_channels: int, cues: int):
        super().__init__()
        verbs = len(vocabulary.verbs)
        self.crop = nn.Linear(crop_channels, channels)
        nn.init.normal_(self.crop.weight)  # An embedding has length 1.
        self.layout = nn.Linear(channels, channels)
        self.changes = nn.ParameterDict(
            {
                "readout": torch.zeros(verbs, channels),
                "layout": torch.zeros(verbs, channels),
                "cues": torch.zeros(verbs, cues),
                "shared_cues": torch.zeros(cues),
                "combinations": torch.zeros(len(vocabulary.combinations)),
            }
        )

    def forward(
        self, layout: Tensor, crops: Tensor, cues: Tensor, combinations: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the (P, C) pair features and the (P, V) changes of the logits.

        Args:
            layout: (P, C) from the prior.
            crops: (P, D) embeddings; zeros for a pair that has none.
            cues: (P, V, cues).
            combinations: (P, V) indices of the vocabulary's combinations, or their number.
        """
        own = self.changes
        features = F.gelu(self.layout(layout) + self.crop(crops))
        linear = F.linear(features, own["readout"]) + F.linear(layout, own["layout"])
        weighed = (cues * (own["cues"] + own["shared_cues"])).sum(dim=2)
        biases = F.pad(own["combinations"], (0, 1)).index_select(0, combinations.flatten())
        return features, linear * layout.shape[1] ** -0.5 + weighed + biases.view_as(weighed)


@MODELS.register_module()
class LanguageHead(HOIHead):
    """Reads a `CropEncoder`. Its pair features are ``pair`` and the prior's ``layout``.

    Args:
        prior: `LayoutPrior`'s settings.
        fusion: `Fusion`'s.
        trains: The ``prior``, which needs no pictures, the ``adapter``, or both.
        pull: How firmly the adapter is held at its start: the loss has its squared changes, times
            this, over the number of training labels. So few labels move it little.
    """

    texts: Tensor
    background: Tensor
    combinations: Tensor
    acts: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder_channels: Mapping[str, int],
        channels: int = 128,
        prior: Mapping[str, float] | None = None,
        fusion: Mapping[str, float] | None = None,
        trains: Sequence[str] = PARTS,
        pull: float = 0,
    ) -> None:
        super().__init__()
        if "crop" not in encoder_channels:
            raise InputError("LanguageHead reads crops: set model.encoder.type='CropEncoder'")
        self.trains = [trains] if isinstance(trains, str) else list(trains)
        if not set(self.trains) <= set(PARTS):
            raise InputError(f"model.head.trains is {trains}; choose among {PARTS}")
        self.vocabulary, width = vocabulary, encoder_channels["crop"]
        self.fusion = Fusion(**(fusion or {}))
        self.pull = pull / max(sum(vocabulary.train_counts or ()), 1)
        self.prior = LayoutPrior(vocabulary, channels, **(prior or {}))  # type: ignore[arg-type]
        self.adapter = Adapter(vocabulary, channels, width, cues=6)
        for part in PARTS:
            getattr(self, part).requires_grad_(part in self.trains)
        self.pair_channels = {"pair": channels, "layout": channels}

        # Captions that are not embedded yet are rows of zeros.
        for name, own in (("texts", vocabulary), ("background", hico_vocabulary())):
            self.register_buffer(name, torch.zeros(len(own.combinations), width).half())
        none = len(vocabulary.combinations)
        table = np.insert(vocabulary.table(np.arange(none), none).T, -1, none, axis=0)
        acts = join_names(vocabulary.verbs, ["no_interaction"]) < 0
        self.register_buffer("combinations", torch.from_numpy(table), persistent=False)
        self.register_buffer("acts", torch.from_numpy(acts), persistent=False)

    def embed_captions(self, embed: Callable[[list[str]], Tensor]) -> None:
        """Fill in the captions that have no vector yet."""
        for vectors, own in ((self.background, hico_vocabulary()), (self.texts, self.vocabulary)):
            rows = (~vectors.any(dim=1)).nonzero()[:, 0].tolist()
            if rows:
                sentences = captions(own)
                vectors[rows] = embed([sentences[row] for row in rows]).to(vectors)

    def expect(self, typed: np.ndarray) -> None:
        """Raise the logits of the (C,) combinations that are True, by `Fusion`'s ``typed``."""
        biases = self.adapter.changes["combinations"].data
        biases += self.fusion.typed * torch.from_numpy(typed).to(biases)

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        prior = self.prior(batch)
        logits = {"prior": prior.verbs, "interacts": prior.interacts}
        if self.training and "adapter" not in self.trains:
            return HeadOutput(logits, {"layout": prior.features})
        # After the objects come a row for classes not in the vocabulary, and NO_OBJECT's.
        combinations = self.combinations[batch.object_labels.clamp(max=len(self.combinations) - 2)]
        crops, evidence, seen = self._look(batch, combinations)
        scores = batch.scores[batch.pairs].clamp(min=1e-3).log()
        subject, thing = scores[:, :1], scores[:, 1:] * ~batch.objectless[:, None]
        fused = self._fuse(prior, evidence, seen)
        fused = fused + self.fusion.subject_score * subject + self.fusion.object_score * thing
        terms = (fused / 4, evidence / 4, subject, thing, seen.float(), torch.ones_like(subject))
        cues = torch.stack(torch.broadcast_tensors(*terms), dim=2).detach()
        features, change = self.adapter(prior.features, crops, cues, combinations)
        return HeadOutput(
            {"verb": fused + change, **logits}, {"pair": features, "layout": prior.features}
        )

    def _look(self, batch: HOIBatch, combinations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pair's (P, D) embedding, the (P, V) evidence, and where there is any."""
        if "crop" not in batch.named_features:  # Labels without pictures.
            none = torch.zeros_like(combinations, dtype=torch.float32)
            return none.new_zeros(len(none), self.texts.shape[1]), none, none.bool()
        crops = F.pad(batch.named_features["crop"].float(), (0, 0, 0, 1))
        own = batch.named_features["crop_of_pair"][cells(batch, *batch.pairs.unbind(dim=1))].long()
        first = first_rows(batch.feature_images["crop"], len(batch.sizes))[batch.pair_images]
        rows = torch.where(own >= 0, first + own, len(crops) - 1)
        with torch.autocast(crops.device.type, enabled=False):
            best = (crops @ self.background.float().T).logsumexp(dim=1, keepdim=True)
            matches = F.pad(crops @ self.texts.float().T, (0, 1))
        usual = self.fusion.usual_match
        evidence = matches - usual - self.fusion.background * (best - usual)
        seen = (own >= 0)[:, None] & (combinations < len(self.texts))
        return crops[rows], evidence[rows[:, None], combinations] * seen, seen

    def _fuse(self, prior: Prior, evidence: Tensor, seen: Tensor) -> Tensor:
        """A verb holds if the layout suggests it and the picture agrees, or if it plainly shows."""
        fusion = self.fusion
        agreed = prior.verbs + fusion.gain * (evidence - fusion.neutral)
        layout = fusion.plain_sight_layout * prior.interacts.clamp(max=SURE)
        plain = evidence + layout + fusion.plain_sight
        either = agreed + F.softplus(plain - agreed)
        return torch.where(seen, either, prior.verbs + fusion.unlooked)

    def loss(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        truth = {
            "verb": batch.positive,
            "prior": batch.positive,
            "interacts": (batch.positive & self.acts).any(dim=1, keepdim=True),
        }
        losses = {
            f"loss_{branch}": verb_loss(output.logits[branch], truth[branch], weights)
            for branch, weights in self._weights(batch).items()
        }
        if "loss_interacts" in losses:
            losses["loss_interacts"] = INTERACTS_WEIGHT * losses["loss_interacts"]
        if self.pull and "adapter" in self.trains:
            changes = [change.square().sum() for change in self.adapter.changes.values()]
            losses["loss_pull"] = self.pull * torch.stack(changes).sum()
        return losses

    def label_weights(self, batch: HOIBatch) -> Tensor:
        """Crowds are annotated only in part, so each of an image's n pairs weighs 1 / sqrt(n)."""
        images = batch.pair_images
        counts = images.new_zeros(len(batch.sizes)).scatter_add(0, images, torch.ones_like(images))
        return ~batch.ignored * counts[images, None].float().rsqrt()

    def label_counts(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        return {f"loss_{name}": weights.sum() for name, weights in self._weights(batch).items()}

    def _weights(self, batch: HOIBatch) -> dict[str, Tensor]:
        """Return the label weights of each branch that trains."""
        weights = self.label_weights(batch)
        branches = {"verb": weights} if "adapter" in self.trains else {}
        if "prior" in self.trains:
            weights = weights * ~batch.objectless[:, None]
            branches |= {"prior": weights, "interacts": weights.amax(dim=1, keepdim=True)}
        return branches

    def scores(self, output: HeadOutput) -> Tensor:
        return output.logits["verb"].float().sigmoid()
