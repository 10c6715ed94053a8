"""Verbs as text: what a vision-language model sees in a pair's crop, on top of a layout prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.heads.base import EmbedCaptions, Explanation, HeadOutput, HOIHead, RegionHeatmap
from mmhoi.models.heads.layout_prior import LayoutPrior, Prior, cells, first_rows, take_columns
from mmhoi.models.losses import verb_loss
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch, Queries, rows_by_object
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
    """What training on images adds to the logits. It starts at nothing.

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
        self, layout: Tensor, crops: Tensor, cues: Tensor, captions: Tensor, queries: Queries
    ) -> tuple[Tensor, Tensor]:
        """Return the (P, C) pair features and the (P, V) changes of the logits.

        Args:
            layout: (P, C) from the prior.
            crops: (P, D) embeddings; zeros for a pair that has none.
            cues: (P, V, cues).
            captions: (P, V) each pair's row of ``queries.captions``.
        """
        changes = self.changes
        features = F.gelu(self.layout(layout) + self.crop(crops))
        linear = F.linear(features, changes["readout"]) + F.linear(layout, changes["layout"])
        linear = take_columns(linear, queries.verbs) * layout.shape[1] ** -0.5
        cue_weights = take_columns(changes["cues"].T, queries.verbs).T + changes["shared_cues"]
        biases = take_columns(changes["combinations"], queries.combinations) + queries.bias
        biases = F.pad(biases, (0, 1)).index_select(0, captions.flatten()).view_as(linear)
        return features, linear + (cues * cue_weights).sum(dim=2) + biases


@MODELS.register_module()
class LanguageHead(HOIHead):
    """Reads a `CropEncoder`. Its pair features are ``pair`` and the prior's ``layout``.

    Args:
        prior: `LayoutPrior`'s settings.
        fusion: `Fusion`'s.
        trains: The ``prior``, which needs no images, the ``adapter``, or both.
        pull: How firmly the adapter is held at its start: the loss has its squared changes, times
            this, over the number of training labels. So few labels move it little.
    """

    texts: Tensor
    background: Tensor
    caption_table: Tensor
    is_action: Tensor
    reads_text = True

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
        self.vocabulary = vocabulary
        width = encoder_channels["crop"]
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
        is_action = join_names(vocabulary.verbs, ["no_interaction"]) < 0
        self.register_buffer("caption_table", _caption_table(vocabulary), persistent=False)
        self.register_buffer("is_action", torch.from_numpy(is_action), persistent=False)

    @property
    def ranker(self) -> LayoutPrior:
        return self.prior

    def embed_captions(self, embed: EmbedCaptions) -> None:
        _embed_missing(self.background, hico_vocabulary(), embed)
        _embed_missing(self.texts, self.vocabulary, embed)

    def similar_verbs(self, old: Vocabulary, old_weights: Mapping[str, Tensor]) -> np.ndarray:
        return _nearest_verbs(self.vocabulary, self.texts, old, old_weights["texts"])

    def queries(self, vocabulary: Vocabulary, embed: EmbedCaptions, typed: bool) -> Queries:
        """A verb that the head lacks uses the weights of the nearest in meaning."""
        combinations = torch.from_numpy(self.vocabulary.join_combinations(vocabulary))
        texts = take_columns(self.texts.cpu().T, combinations).T.contiguous()
        _embed_missing(texts, vocabulary, embed)
        by_name = join_names(vocabulary.verbs, self.vocabulary.verbs)
        nearest = _nearest_verbs(vocabulary, texts, self.vocabulary, self.texts)
        return Queries(
            texts=texts,
            captions=_caption_table(vocabulary),
            verbs=torch.from_numpy(np.where(by_name < 0, nearest, by_name)),
            combinations=combinations,
            bias=(combinations < 0) * (self.fusion.typed if typed else 0.0),
        )

    def _own_queries(self) -> Queries:
        combinations = torch.arange(len(self.texts), device=self.texts.device)
        verbs = torch.arange(len(self.is_action), device=self.texts.device)
        bias = torch.zeros_like(combinations, dtype=torch.float32)
        return Queries(self.texts, self.caption_table, verbs, combinations, bias)

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        prior = self.prior(batch)
        logits = {"prior": prior.verbs, "interacts": prior.interacts}
        if self.training and "adapter" not in self.trains:
            return HeadOutput(logits, {"layout": prior.features})
        queries = batch.queries or self._own_queries()
        captions = rows_by_object(queries.captions, batch)  # (P, V)
        crops, evidence, seen = self._match_crops(batch, queries.texts, captions)
        log_scores = batch.scores[batch.pairs].clamp(min=1e-3).log()
        subject = log_scores[:, :1]
        obj = log_scores[:, 1:] * ~batch.objectless[:, None]
        fused = self._fuse(prior, evidence, seen)
        fused = fused + self.fusion.subject_score * subject + self.fusion.object_score * obj
        terms = (fused / 4, evidence / 4, subject, obj, seen.float(), torch.ones_like(subject))
        cues = torch.stack(torch.broadcast_tensors(*terms), dim=2).detach()
        features, change = self.adapter(prior.features, crops, cues, captions, queries)
        return HeadOutput(
            {"verb": fused + change, **logits}, {"pair": features, "layout": prior.features}
        )

    def _match_crops(
        self, batch: HOIBatch, texts: Tensor, captions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pair's (P, D) embedding, the (P, V) evidence, and where there is any."""
        if "crop" not in batch.named_features:  # Labels without images.
            none = torch.zeros_like(captions, dtype=torch.float32)
            return none.new_zeros(len(none), texts.shape[1]), none, none.bool()
        crops = F.pad(batch.named_features["crop"].float(), (0, 0, 0, 1))
        in_image = _crop_of_pair(batch)
        first = first_rows(batch.feature_images["crop"], len(batch.sizes))[batch.pair_images]
        rows = torch.where(in_image >= 0, first + in_image, len(crops) - 1)
        with torch.autocast(crops.device.type, enabled=False):
            best = (crops @ self.background.float().T).logsumexp(dim=1, keepdim=True)
            matches = F.pad(crops @ texts.float().T, (0, 1))
        usual = self.fusion.usual_match
        evidence = matches - usual - self.fusion.background * (best - usual)
        seen = (in_image >= 0)[:, None] & (captions < len(texts))
        return crops[rows], evidence[rows[:, None], captions] * seen, seen

    def _fuse(self, prior: Prior, evidence: Tensor, seen: Tensor) -> Tensor:
        """A verb holds if the layout suggests it and the image agrees, or if it plainly shows."""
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
            "interacts": (batch.positive & self.is_action).any(dim=1, keepdim=True),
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

    def explain(
        self, maps: Maps | None, batch: HOIBatch, pair: int, verb: int, heatmap: RegionHeatmap
    ) -> list[Explanation]:
        """The region that the encoder saw, where it fits the caption, and the prior's score."""
        queries = batch.queries or self._own_queries()
        crop = int(_crop_of_pair(batch)[pair])
        caption = int(rows_by_object(queries.captions, batch)[pair, verb])
        if crop < 0 or caption == len(queries.texts):
            return [Explanation("layout", note="not looked at")]
        region = batch.named_features["region"][crop].cpu().numpy()
        text = queries.texts[caption].float() - self.background.float().mean(dim=0)
        prior = self.prior(batch).verbs[pair, verb].sigmoid()
        return [Explanation("crop", heatmap(region, text), region, note=f"boxes alone {prior:.2f}")]


def _crop_of_pair(batch: HOIBatch) -> Tensor:
    """Return (P,): which of its image's crops shows each pair, or -1."""
    return batch.named_features["crop_of_pair"][cells(batch, *batch.pairs.unbind(dim=1))].long()


def _caption_table(vocabulary: Vocabulary) -> Tensor:
    """Return `Queries.captions` for a vocabulary's combinations."""
    none = len(vocabulary.combinations)
    table = vocabulary.table(np.arange(none), none).T
    return torch.from_numpy(np.insert(table, -1, none, axis=0))


def _embed_missing(texts: Tensor, vocabulary: Vocabulary, embed: EmbedCaptions) -> None:
    """Fill the rows of (C, D) ``texts`` that are zeros with their combinations' captions."""
    if rows := (~texts.any(dim=1)).nonzero()[:, 0].tolist():
        sentences = captions(vocabulary)
        texts[rows] = embed([sentences[row] for row in rows]).to(texts)


def _nearest_verbs(
    new: Vocabulary, texts: Tensor, old: Vocabulary, old_texts: Tensor
) -> np.ndarray:
    """Return, for each new verb, the old one whose captions mean most nearly the same, or -1.

    Captions are compared only where their object is the same, or it would decide.

    Args:
        texts: (C, D) the caption of each new combination, and ``old_texts`` of each old one.
    """
    verbs, objects = np.array(new.combinations, np.int64).reshape(-1, 2).T
    old_verbs, old_objects = np.array(old.combinations, np.int64).reshape(-1, 2).T
    objects = np.append(join_names(new.objects, old.objects), -1)[objects]
    acts = join_names(old.verbs, ["no_interaction"])[old_verbs] < 0
    comparable = (objects[:, None] == old_objects) & (old_objects >= 0) & acts
    cosines = (F.normalize(texts.float().cpu()) @ F.normalize(old_texts.float().cpu()).T).numpy()
    votes = np.zeros((len(new.verbs), len(old.verbs) + 1))
    for row in np.flatnonzero(comparable.any(axis=1)):
        nearest = np.where(comparable[row], cosines[row], -np.inf).argmax()
        votes[verbs[row], old_verbs[nearest] + 1] += 1 + (new.train_counts or [0] * len(verbs))[row]
    return votes.argmax(axis=1) - 1
