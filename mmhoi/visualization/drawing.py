"""Drawing interactions without PyTorch: solid subjects, dashed objects, and an arrow between."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.structures.zones import Zones
from mmhoi.visualization.canvas import COLOURS, Canvas
from mmhoi.visualization.labels import LabelPlacer, Place

MAX_PAIRS = 6  # So that a crowd stays readable.
MAX_VERBS = 2
ZONE_COLOUR = "#FFFFFF"


class Link(NamedTuple):
    """One pair to draw: instance indices, and lines of text."""

    subject: int
    object: int
    lines: list[str]


def caption(verb: str, obj: str | None, phrase: str | None = None) -> str:
    """Return an interaction in words: the typed phrase if there is one, else verb and object."""
    words = phrase or f"{verb} {obj or ''}".replace("_", " ")
    return " ".join(words.split())


def in_turns(subjects: Sequence[Hashable]) -> list[int]:
    """Reorder pairs that are sorted by score, so that each subject has one before any has two."""
    turns = {subject: count() for subject in subjects}
    ranks = [next(turns[subject]) for subject in subjects]
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def best_links(
    prediction: ImagePrediction,
    objects: Sequence[str],
    verbs: Sequence[str],
    max_pairs: int = MAX_PAIRS,
    max_verbs: int = MAX_VERBS,
) -> list[Link]:
    """Group interactions that are sorted by score into pairs, and return the top pairs."""
    pairs: dict[tuple[int, int], list[int]] = {}
    for row, pair in enumerate(
        zip(prediction.subjects.tolist(), prediction.objects.tolist(), strict=True)
    ):
        pairs.setdefault(pair, []).append(row)

    def line(row: int, obj: int) -> str:
        name = None if obj == NO_OBJECT else objects[prediction.labels[obj]]
        phrase = None if prediction.phrases is None else prediction.phrases[row]
        return f"{caption(verbs[prediction.verbs[row]], name, phrase)} {prediction.scores[row]:.2f}"

    ranked = list(pairs.items())
    chosen = sorted(in_turns([subject for subject, _ in pairs])[:max_pairs])
    return [
        Link(subject, obj, [line(row, obj) for row in rows[:max_verbs]])
        for (subject, obj), rows in (ranked[position] for position in chosen)
    ]


def draw_links(
    image: np.ndarray,
    boxes: np.ndarray,
    links: Sequence[Link],
    widths: Sequence[float] | None = None,
    zones: Zones | None = None,
) -> np.ndarray:
    """Return a BGR image with links between its (N, 4) boxes, in one colour for each subject."""
    subjects = dict.fromkeys(link.subject for link in links)
    colours = {index: COLOURS[n % len(COLOURS)] for n, index in enumerate(subjects)}
    for link in links:
        colours.setdefault(link.object, colours[link.subject])
    drawing = Drawing(image, boxes, colours)
    drawing.draw_zones(zones)
    drawing.draw_shapes(links, widths)
    drawing.draw_labels(dict(enumerate(links)))
    return drawing.canvas.image


class Drawing:
    """One image with (N, 4) boxes, of which those that have a colour can be drawn."""

    def __init__(self, image: np.ndarray, boxes: np.ndarray, colours: Mapping[int, str]) -> None:
        self.canvas = Canvas(image)
        self.boxes = boxes.astype(np.float64) * self.canvas.scale
        self.colours = {index: colour for index, colour in colours.items() if index != NO_OBJECT}
        self.tags: list[np.ndarray] = []

    def draw_zones(self, zones: Zones | None) -> None:
        """Outline each zone, with its name inside its first corner."""
        for name, polygon in zones.polygons.items() if zones else ():
            corners = polygon * self.canvas.scale
            self.canvas.lines(np.stack([corners, np.roll(corners, -1, 0)], 1), ZONE_COLOUR, 1.2)
            patch = self.canvas.text_patch(name, ZONE_COLOUR, size=11)
            is_far_side = corners[0] > corners.mean(axis=0)
            self._paste_tag(patch, corners[0] - is_far_side * patch.shape[1::-1])

    def draw_notes(self, notes: Sequence[tuple[str, str]]) -> None:
        """Write lines of text, each in its colour, up from the lower left corner."""
        top = self.canvas.size[1]
        for text, colour in notes:
            patch = self.canvas.text_patch(text, colour)
            top -= patch.shape[0] + 2
            self._paste_tag(patch, np.array([2, top]))

    def draw_shapes(self, links: Sequence[Link], widths: Sequence[float] | None = None) -> None:
        """Draw every box that has a colour, and the links' arrows."""
        object_only = {link.object for link in links} - {link.subject for link in links}
        for index, colour in reversed(self.colours.items()):
            self.canvas.box(self.boxes[index], colour, dashed=index in object_only)
        for link, weight in zip(links, widths or [1] * len(links), strict=True):
            if link.object != NO_OBJECT:
                self.canvas.arrow(*self._arrow_ends(link), self.colours[link.subject], weight)

    def draw_tag(self, index: int, text: str) -> None:
        """Write a short text above a box's corner."""
        patch = self.canvas.text_patch(text, self.colours[index], size=11)
        self._paste_tag(patch, self.boxes[index, :2] - (0, patch.shape[0]))

    def _paste_tag(self, patch: np.ndarray, corner: np.ndarray) -> None:
        size = np.array(patch.shape[1::-1])
        corner = corner.clip(0, self.canvas.size - size)
        self.canvas.paste(patch, corner)
        self.tags.append(np.concatenate([corner, corner + size]))

    def draw_labels(
        self, links: Mapping[Hashable, Link], earlier: dict[Hashable, Place] | None = None
    ) -> dict[Hashable, Place]:
        """Write each link's lines beside its object, and return their places under its key."""
        objects = {link.object for link in links.values()} - {NO_OBJECT}
        subjects = (set(self.colours) - objects) | {link.subject for link in links.values()}
        placer = LabelPlacer(
            self.canvas.size, self.boxes[sorted(subjects)], self.boxes[sorted(objects)], earlier
        )
        placer.avoid(np.reshape(self.tags, (-1, 4)))
        for link in links.values():
            if link.object != NO_OBJECT:
                placer.avoid_arrow(*self._arrow_ends(link))
        patches = []
        for key, link in links.items():
            colour = self.colours[link.subject]
            patch = self.canvas.text_patch("\n".join(link.lines), colour)
            margin = 2 * self.canvas.unit
            anchor = self.boxes[link.subject if link.object == NO_OBJECT else link.object]
            target = self._arrow_ends(link)[1]
            label = placer.place(key, np.add(patch.shape[1::-1], 2 * margin), anchor, target)
            self._draw_leader(label + np.array([1, 1, -1, -1]) * margin, anchor, target, colour)
            patches.append((patch, label[:2] + margin))
        for patch, corner in patches:  # Last, so that no leader line crosses a label.
            self.canvas.paste(patch, corner)
        return placer.places

    def _arrow_ends(self, link: Link) -> tuple[np.ndarray, np.ndarray]:
        """Return where an arrow starts, and where it ends: just inside the object's edge."""
        subject = self.boxes[link.subject]
        start = (subject[:2] + subject[2:]) / 2
        if link.object == NO_OBJECT:
            return start, np.array([start[0], subject[1]])
        obj = self.boxes[link.object]
        centre = (obj[:2] + obj[2:]) / 2
        half_size = (obj[2:] - obj[:2]) / 2
        # The subject's distance from the object's centre, where 1 is on the object's edge.
        distance = np.max(np.abs(start - centre) / half_size.clip(1))
        fraction = 0.7 / distance if distance > 1.5 else 0
        return start, centre + (start - centre) * fraction

    def _draw_leader(
        self, label: np.ndarray, anchor: np.ndarray, target: np.ndarray, colour: str
    ) -> None:
        """Draw the thin line from a label to the box that it names."""
        start = target.clip(label[:2], label[2:])
        self.canvas.lines(np.array([(start, start.clip(anchor[:2], anchor[2:]))]), colour, 1)
