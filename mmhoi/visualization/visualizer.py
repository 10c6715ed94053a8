"""Pictures of interactions: each pair's boxes and link in one colour, and its verbs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mmcv
import numpy as np
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from mmengine.visualization import Visualizer

from mmhoi.registry import VISUALIZERS
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.visualization.filtering import DEFAULT_THRESHOLD, confident

SIDES = (512, 1920)  # The long side of a picture is brought into this range.
# Light colours, distinct for colour-blind readers too, under black text.
COLOURS = ("#FFD43B", "#56B4E9", "#4FD1A5", "#FF9F5A", "#E39BC4", "#C3E66B", "#B4A7F5", "#F1F1F1")


class Link(NamedTuple):
    """One pair to draw: instance indices, and lines of text."""

    subject: int
    object: int
    lines: list[str]


@VISUALIZERS.register_module()
class HOIVisualizer(Visualizer):
    """Draws on BGR pictures. ``dataset_meta`` gives the names, as ``classes`` and ``verbs``.

    Args:
        threshold: The least score to show.
        max_pairs: How many pairs to show, best first, so that a crowd stays readable.
        max_verbs: How many verbs to show for each.
    """

    def __init__(
        self,
        name: str = "visualizer",
        threshold: float = DEFAULT_THRESHOLD,
        max_pairs: int = 6,
        max_verbs: int = 2,
        **settings: Any,
    ) -> None:
        super().__init__(name, **settings)
        self.threshold = threshold
        self.max_pairs = max_pairs
        self.max_verbs = max_verbs

    def add_datasample(
        self, name: str, image: np.ndarray, data_sample: Any = None, step: int = 0, **_: Any
    ) -> None:
        """Draw a sample's prediction, and hand the picture to every backend."""
        self.add_image(name, self.draw_prediction(image, data_sample.prediction)[..., ::-1], step)

    def draw_prediction(self, image: np.ndarray, prediction: ImagePrediction) -> np.ndarray:
        """Return the picture with the interactions drawn on it."""
        shown = confident(prediction, self.dataset_meta["verbs"], self.threshold)
        return self.draw_links(image, shown.boxes, list(self._links(shown)))

    def draw_links(
        self, image: np.ndarray, boxes: np.ndarray, links: Sequence[Link], widths: Any = None
    ) -> np.ndarray:
        """Draw links between (N, 4) boxes: subjects solid, objects dashed, an arrow between."""
        height, width = image.shape[:2]
        scale = np.clip(max(height, width), *SIDES) / max(height, width)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        image = mmcv.imresize(image, size, interpolation="area" if scale < 1 else "bicubic")
        if not links:
            return image
        # The base class draws on the first rank alone, but every rank has pictures to write.
        Visualizer.set_image.__wrapped__(self, image[..., ::-1])
        boxes, unit = boxes * scale, max(size) / 640
        colours: dict[int, str] = {}
        for order, link in enumerate(links):
            colour = colours.setdefault(link.subject, COLOURS[len(colours) % len(COLOURS)])
            self._draw_link(boxes, link, colour, unit, 1 if widths is None else widths[order])
        self._draw_labels(boxes, links, colours, unit)
        return np.ascontiguousarray(Visualizer.get_image.__wrapped__(self)[..., ::-1])

    def _links(self, prediction: ImagePrediction) -> Iterator[Link]:
        """Group interactions, which come best first, by their pair."""
        names = [
            [name.replace("_", " ") for name in self.dataset_meta[kind]]
            for kind in ("classes", "verbs")
        ]
        pairs: dict[tuple[int, int], list[int]] = {}
        for row, pair in enumerate(zip(prediction.subjects, prediction.objects, strict=True)):
            pairs.setdefault(pair, []).append(row)
        for (subject, thing), rows in list(pairs.items())[: self.max_pairs]:
            what = "" if thing == NO_OBJECT else f" {names[0][prediction.labels[thing]]}"
            lines = [
                f"{names[1][prediction.verbs[row]]}{what} {prediction.scores[row]:.2f}"
                for row in rows[: self.max_verbs]
            ]
            yield Link(subject, thing, lines)

    def _draw_link(
        self, boxes: np.ndarray, link: Link, colour: str, unit: float, weight: float
    ) -> None:
        style: dict[str, Any] = {"edgecolor": colour, "linewidth": 1.4 * unit, "fill": False}
        outline = [withStroke(linewidth=2.4 * unit, foreground="#00000080")]
        for index, dashes in ((link.subject, "-"), (link.object, "--")):
            if index != NO_OBJECT:
                corner, extent = boxes[index, :2], boxes[index, 2:] - boxes[index, :2]
                box = Rectangle(
                    tuple(corner), *extent, linestyle=dashes, path_effects=outline, **style
                )
                self.ax_save.add_patch(box)
        if link.object != NO_OBJECT:
            start, end = _centre(boxes[link.subject]), _centre(boxes[link.object])
            arrow = {
                "arrowstyle": "-|>",
                "color": colour,
                "linewidth": 1.8 * unit * weight,
                "mutation_scale": 12 * unit,
                "path_effects": [
                    withStroke(linewidth=(1.8 * weight + 1) * unit, foreground="black")
                ],
            }
            self.ax_save.annotate("", end, start, arrowprops=arrow)

    def _draw_labels(
        self, boxes: np.ndarray, links: Sequence[Link], colours: dict[int, str], unit: float
    ) -> None:
        """Put each label at the free place nearest to its link."""
        # Labels keep clear of each other, and of objects small enough to vanish under one.
        placed = boxes[[link.object for link in links if link.object != NO_OBJECT]]
        placed = placed[(placed[:, 2:] - placed[:, :2]).max(axis=1) < 80 * unit]
        for link in links:
            text = self.ax_save.text(
                0,
                0,
                "\n".join(link.lines),
                size=8.5 * unit,
                ha="center",
                va="center",
                ma="left",
                parse_math=False,
                bbox={"facecolor": colours[link.subject], "alpha": 0.9, "pad": 2 * unit, "lw": 0},
            )
            half = np.array(text.get_window_extent().size) / 2 + 3 * unit
            anchor = boxes[link.subject if link.object == NO_OBJECT else link.object]
            spot = self._free_spot(anchor, half, placed)
            text.set_position(spot)
            placed = np.vstack([placed, [*(spot - half), *(spot + half)]])

    def _free_spot(self, anchor: np.ndarray, half: np.ndarray, placed: np.ndarray) -> np.ndarray:
        steps = np.stack(np.meshgrid(np.arange(-2, 3), np.arange(-8, 9)), axis=-1).reshape(-1, 2)
        x, y = _centre(anchor)
        below = np.array([x, min(anchor[3], y + self.height / 16) + half[1]])
        spots = (below + steps * half).clip(half, (self.width, self.height) - half)
        covered = box_iou(np.hstack([spots - half, spots + half]), placed).sum(axis=1)
        return spots[np.lexsort((np.linalg.norm(spots - below, axis=1), covered))[0]]


def _centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:]) / 2
