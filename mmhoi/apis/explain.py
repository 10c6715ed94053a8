"""Pictures of what a model looked at when it scored its best interactions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmhoi.apis.inferencer import HOIInferencer
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.inference.given_boxes import Boxes, one_image
from mmhoi.io.images import write_image
from mmhoi.models import HOIDetector
from mmhoi.models.heads import LanguageHead, ThreeBranchHead, VSGATHead
from mmhoi.perception.encoders import CropEncoder
from mmhoi.structures.data_sample import collate
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import ImagePrediction, confident
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.visualization.drawing import Link, caption, draw_links
from mmhoi.visualization.grad_cam import caption_cam, grad_cams, overlay

NEIGHBOURS = 6  # Attention edges drawn for a subject, strongest first.

# What it shows, the picture, the links to draw on it, and their widths.
Drawing = tuple[str, np.ndarray, list[Link], list[float] | None]


def explain(
    inferencer: HOIInferencer,
    image: PathLike,
    out_dir: PathLike,
    top: int = 3,
    verb: str | None = None,
    boxes: Boxes | None = None,
    find: Sequence[str] | None = None,
) -> dict[Path, str]:
    """Draw why each of the ``top`` best pairs scored, for any verb, for one, or for some phrases.

    That is the crop and what matched in it (vision-language head), Grad-CAM (three-branch) or
    graph attention (VS-GAT).

    Returns:
        The files written, each with a caption.
    """
    if not isinstance(inferencer.model, HOIDetector):
        raise InputError("an exported model cannot be explained; name its checkpoint")
    head = inferencer.model.network.head
    drawers = {LanguageHead: _crop, ThreeBranchHead: _saliency, VSGATHead: _attention}
    draw = next((own for kind, own in drawers.items() if isinstance(head, kind)), None)
    if draw is None:
        raise InputError(f"{type(head).__name__} has no maps or attention to show")
    if top < 1:
        raise InputError(f"top is {top}; explain one pair or more")
    frame, given, classes = one_image(image, boxes, inferencer.model.vocabulary)
    search = inferencer.model.asking(find, classes.objects)
    model, vocabulary = search.model, search.vocabulary
    data = collate([model.prepare(frame.image, *model.perception([frame.image], given))])
    with torch.no_grad():
        found = confident(search.answers(model.test_step(data)[0].prediction), vocabulary.verbs, 0)

    written = {}
    names = [*(vocabulary.objects[label] for label in found.labels), ""]
    for rank, row in enumerate(_best_rows(found, top, verb, vocabulary.verbs), 1):
        subject, thing = found.subjects[row], found.objects[row]
        phrase = None if found.phrases is None else found.phrases[row]
        words = caption(vocabulary.verbs[found.verbs[row]], names[thing], phrase)
        link = Link(subject, thing, [f"{words} {found.scores[row]:.2f}"])
        for kind, picture, links, widths in draw(model, data, frame.image, link, found.verbs[row]):
            path = Path(out_dir, f"{Path(frame.source.name).stem}_{rank}_{kind}.jpg")
            write_image(draw_links(picture, found.boxes, links, widths), path)
            written[path] = f"{names[subject]} {', '.join(links[-1].lines)}"
    return written


def _best_rows(
    found: ImagePrediction, top: int, verb: str | None, verbs: tuple[str, ...]
) -> np.ndarray:
    """Return the best interaction of each of the best pairs."""
    rows = np.arange(len(found.scores))
    if verb is not None:
        (wanted,) = join_names([verb], verbs)
        if wanted < 0:
            raise InputError(f"the model has no verb {verb!r}")
        rows = rows[found.verbs == wanted]
    pairs = np.stack([found.subjects[rows], found.objects[rows]], axis=1)
    return rows[np.sort(np.unique(pairs, axis=0, return_index=True)[1])][:top]


def _crop(
    model: HOIDetector, data: dict[str, Any], image: np.ndarray, link: Link, verb: int
) -> Iterator[Drawing]:
    """The region that the encoder saw, where it fits the verb's caption, and the prior's score."""
    (sample,), head, encoder = data["data_samples"], model.network.head, model.encoder
    assert isinstance(head, LanguageHead) and isinstance(encoder, CropEncoder)
    (pair,) = np.flatnonzero((sample.pairs.indices == link[:2]).all(axis=1))
    batch = model.data_preprocessor(data)["batch"]
    with torch.no_grad():
        prior = head.prior(batch).verbs[pair, verb].sigmoid()
    table = sample.features["crop_of_pair"].reshape(len(batch.labels), -1)
    row = table[tuple(batch.pairs[pair].tolist())]
    text = int(head.combinations[batch.object_labels[pair], verb])
    if row < 0 or text == len(head.texts):
        yield "layout", image, [link._replace(lines=[*link.lines, "not looked at"])], None
        return
    region = sample.features["region"][row]
    direction = head.texts[text].float() - head.background.float().mean(dim=0)
    picture = overlay(image, caption_cam(encoder, image, region, direction), region)
    yield "crop", picture, [link._replace(lines=[*link.lines, f"boxes alone {prior:.2f}"])], None


def _saliency(
    model: HOIDetector, data: dict[str, Any], image: np.ndarray, link: Link, verb: int
) -> Iterator[Drawing]:
    """The ADG paper's Figures 5 to 7."""
    sample = data["data_samples"][0].clone()
    sample.pairs = sample.pairs[np.flatnonzero((sample.pairs.indices == link[:2]).all(axis=1))]
    inputs = model.data_preprocessor({"inputs": data["inputs"], "data_samples": [sample]})
    scale = np.tile(np.divide(image.shape[1::-1], sample.img_shape[::-1]), 2)
    for kind, (heat, region) in grad_cams(
        model.network, inputs["inputs"], inputs["batch"], verb
    ).items():
        yield kind, overlay(image, heat, region * scale), [link], None


@torch.no_grad()
def _attention(
    model: HOIDetector, data: dict[str, Any], image: np.ndarray, link: Link, verb: int
) -> Iterator[Drawing]:
    """For each graph, the weights with which the subject hears the other instances."""
    batch, head = model.data_preprocessor(data)["batch"], model.network.head
    assert isinstance(head, VSGATHead)
    edges = batch.edges
    own = edges.ends[:, 0] == int(link.subject)
    others = edges.ends[own, 1].tolist()
    for graph, attention in head.pass_messages(batch)[1].items():
        weights = attention[own].cpu().numpy()
        strongest = np.argsort(-weights)[:NEIGHBOURS]
        strongest = strongest[weights[strongest] >= 0.01]
        names = [model.vocabulary.objects[batch.labels[others[n]]] for n in strongest]
        links = [
            Link(link.subject, others[n], [f"{name} {weights[n]:.0%}"])
            for n, name in zip(strongest, names, strict=True)
        ]
        links.append(Link(link.subject, NO_OBJECT, link.lines))
        yield f"{graph}_attention", image, links, [*(0.3 + 3 * weights[strongest]), 1]
