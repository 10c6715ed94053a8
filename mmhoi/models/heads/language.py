"""Verbs as text: what a vision-language model sees in a pair's crop, on top of a layout prior."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.heads.adapter import Adapter
from mmhoi.models.heads.base import EmbedCaptions, Explanation, HeadOutput, HOIHead, RegionHeatmap
from mmhoi.models.heads.fusion import Fusion, Views, log_box_scores, mix_views, row_of_pair
from mmhoi.models.heads.layout_prior import LayoutPrior, Prior
from mmhoi.models.heads.queries import QueryMaker
from mmhoi.models.heads.query_scores import query_scores
from mmhoi.models.losses import verb_loss
from mmhoi.registry import MODELS, Config
from mmhoi.structures.actions import Action
from mmhoi.structures.batch import HOIBatch, Queries, rows_by_object
from mmhoi.structures.captions import captions
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import Vocabulary

PARTS = ("prior", "adapter")
INTERACTS_WEIGHT = 0.25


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
    verb_bias: Tensor
    at_body: Tensor
    reads_text = True

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder_channels: Mapping[str, int],
        channels: int = 128,
        prior: Mapping[str, float] | None = None,
        fusion: Config | None = None,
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
        named = self.fusion.verb_bias
        bias = torch.tensor([*named.values(), 0.0])[join_names(vocabulary.verbs, list(named))]
        self.register_buffer("verb_bias", bias, persistent=False)
        at_body = join_names(vocabulary.verbs, self.fusion.verbs_at_body) >= 0
        self.register_buffer("at_body", torch.from_numpy(at_body).float(), persistent=False)

    @property
    def ranker(self) -> LayoutPrior:
        return self.prior

    def embed_captions(self, embed: EmbedCaptions) -> None:
        _embed_missing(self.background, hico_vocabulary(), embed)
        _embed_missing(self.texts, self.vocabulary, embed)

    def similar_verbs(self, old: Vocabulary, old_weights: Mapping[str, Tensor]) -> np.ndarray:
        return _nearest_verbs(self.vocabulary, self.texts, old, old_weights["texts"])

    def queries(
        self, actions: Sequence[Action], classes: tuple[str, ...], embed: EmbedCaptions
    ) -> Queries:
        return QueryMaker(self.vocabulary, self.texts, classes, embed)(actions)

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        prior = self.prior(batch)
        logits = {"prior": prior.verbs, "interacts": prior.interacts}
        if self.training and "adapter" not in self.trains:
            return HeadOutput(logits, {"layout": prior.features})
        fusion = self.fusion
        views = Views.of(batch, self.texts.shape[1])
        combinations = rows_by_object(self.caption_table, batch)  # (P, V)
        seen = views.seen & (combinations < len(self.texts))
        evidence = F.pad(fusion.evidence(views, self.texts, self.background), (0, 1))
        evidence = evidence[views.rows[:, None], :, combinations].transpose(1, 2)  # (P, views, V)
        evidence = mix_views(evidence, batch, fusion.subject_views, self.at_body) * seen
        fused = fusion.logits(prior, evidence, seen) + fusion.box_logits(batch) + self.verb_bias
        subject, obj = log_box_scores(batch)
        terms = (fused / 4, evidence / 4, subject, obj, seen.float(), torch.ones_like(subject))
        cues = torch.stack(torch.broadcast_tensors(*terms), dim=2).detach()
        crops = views.embeddings.mean(dim=1)[views.rows]
        features, change = self.adapter(prior.features, crops, cues, combinations)
        logits = {"verb": fusion.compete(fused + change, batch), **logits}
        return HeadOutput(logits, {"pair": features, "layout": prior.features})

    def query_scores(self, output: HeadOutput, batch: HOIBatch, queries: Queries) -> Tensor:
        views = Views.of(batch, self.texts.shape[1])
        prior = Prior(output.features["layout"], output.logits["interacts"], output.logits["prior"])
        own = self.scores(output)
        return query_scores(queries, batch, views, own, prior, self.background, self.fusion)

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
        if (crop := int(row_of_pair(batch, "crop")[pair])) < 0:
            return [Explanation("layout", note="not looked at")]
        prior = self.prior(batch)
        if batch.queries is not None and verb >= len(self.is_action):
            text = batch.queries.texts[verb - len(self.is_action), 0]
            note = f"boxes alone interact {prior.interacts[pair, 0].sigmoid():.2f}"
        else:
            row = rows_by_object(self.caption_table, batch)[pair, verb]
            if row == len(self.texts):
                return [Explanation("layout", note="not looked at")]
            text = self.texts[row]
            note = f"boxes alone {prior.verbs[pair, verb].sigmoid():.2f}"
        region = batch.named_features["region"][crop].cpu().numpy()
        text = text.float() - self.background.float().mean(dim=0)
        note = "" if batch.objectless[pair] else note
        return [Explanation("crop", heatmap(region, text), region, note=note)]


def _caption_table(vocabulary: Vocabulary) -> Tensor:
    """Return the (O + 2, V) index of each combination, or their number; see `rows_by_object`."""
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
