"""Drawings of what a model looked at when it scored its best interactions."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from mmhoi.apis.inferencer import HOIInferencer, prompts_with
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.inference.given_boxes import Boxes, GivenBoxes
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.io.frames import read_still
from mmhoi.io.images import write_image
from mmhoi.io.sources import list_sources
from mmhoi.models.heads.base import Explanation
from mmhoi.structures.data_sample import collate
from mmhoi.structures.groups import first_occurrences
from mmhoi.structures.instances import Pairing
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import ImagePrediction, confident
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.visualization.drawing import Link, caption, draw_links

MAX_NEIGHBOURS = 6  # Attention edges drawn for a subject, strongest first.
MIN_ATTENTION = 0.01
OPACITY = 0.55


@torch.no_grad()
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

    The head's `explain` decides what is shown: a crop's heatmap, Grad-CAM or graph attention.

    Returns:
        The files written, each with a caption.
    """
    predictor = inferencer.predictor
    backend = predictor.backend
    if not isinstance(backend, TorchBackend):
        raise InputError("an exported model cannot be explained; name its checkpoint")
    if top < 1:
        raise InputError(f"top is {top}; explain one pair or more")
    source, *others = list_sources(image)
    if others or source.is_video:
        raise InputError(f"give one picture, not {'several' if others else 'a video'}")
    pixels = read_still(source, backend.perception.applies_colour_profiles)
    given = None if boxes is None else GivenBoxes(boxes, [source])
    prompts = prompts_with(predictor, find, given)
    if compound := [phrase.text for phrase in prompts.phrases if not phrase.is_plain]:
        raise InputError(f"{compound[0]!r} is a negation or a choice; explain a plain phrase")
    vocabulary = prompts.vocabulary
    own_boxes = [given.at(source, pixels)] if given else None
    (instances,) = predictor.perception(prompts)([pixels], own_boxes)
    (found,) = predictor.score([pixels], [instances], prompts)
    found = confident(found, vocabulary.verbs, 0)

    model = backend.model
    pairs = Pairing(vocabulary)(instances.labels)
    data = model.data_preprocessor(
        collate([backend.pack(pixels, instances, pairs, prompts.queries)])
    )
    maps = model.network.backbone(data["inputs"]) if model.network.backbone else None
    to_original = np.tile(np.divide(pixels.shape[1::-1], data["batch"].sizes[0].tolist()), 2)

    def heatmap(region: np.ndarray, text: Tensor) -> np.ndarray:
        assert model.encoder is not None
        return model.encoder.heatmap(pixels, region, text)

    written = {}
    names = [*(vocabulary.objects[label] for label in found.labels), ""]
    for rank, row in enumerate(_best_rows(found, top, verb, vocabulary.verbs), 1):
        subject = found.subjects[row]
        obj = found.objects[row]
        phrase = None if found.phrases is None else found.phrases[row]
        words = caption(vocabulary.verbs[found.verbs[row]], names[obj], phrase)
        pair = int((pairs == (subject, obj)).all(axis=1).argmax())
        column = prompts.column_of(found, row)
        for view in model.network.head.explain(maps, data["batch"], pair, column, heatmap):
            lines = [f"{words} {found.scores[row]:.2f}", *filter(None, [view.note])]
            background = pixels
            if view.heatmap is not None and view.region is not None:
                background = overlay(pixels, view.heatmap, view.region * to_original)
            links, widths = _links(view, Link(subject, obj, lines), names)
            path = Path(out_dir, f"{Path(source.name).stem}_{rank}_{view.name}.jpg")
            write_image(draw_links(background, found.boxes, links, widths), path)
            written[path] = f"{names[subject]} {', '.join(lines)}"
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
    return rows[first_occurrences(pairs)][:top]


def _links(view: Explanation, pair: Link, names: Sequence[str]) -> tuple[list[Link], list[float]]:
    """Return the arrows to draw and their widths: the pair's, or the subject's attention."""
    if view.attention is None:
        return [pair], [1]
    strongest = sorted(view.attention.items(), key=lambda item: -item[1])[:MAX_NEIGHBOURS]
    strongest = [(other, weight) for other, weight in strongest if weight >= MIN_ATTENTION]
    links = [
        Link(pair.subject, other, [f"{names[other]} {weight:.0%}"]) for other, weight in strongest
    ]
    widths = [0.3 + 3 * weight for _, weight in strongest]
    return [*links, pair._replace(object=NO_OBJECT)], [*widths, 1]


def overlay(image: np.ndarray, heat: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Blend a map from 0 to 1 over the box ``region`` of a BGR image."""
    x1, y1, x2, y2 = np.rint(region).astype(int)
    blended = image.copy()
    area = blended[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
    heat = cv2.resize(heat, (max(x2 - x1, 1), max(y2 - y1, 1)))[: area.shape[0], : area.shape[1]]
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
    area[:] = cv2.addWeighted(area, 1 - OPACITY, colours, OPACITY, 0)
    return blended
