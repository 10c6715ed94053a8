"""Generated videos with known tracks and episodes, and the boxes of a fallible detector.

Three people walk to and fro across each other, and now and then take a thing from a shelf. In each
of two shots one of them is hidden for a second while holding it. Two more cups stay on the shelf.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmhoi.structures.boxes import box_iou

WIDTH, HEIGHT = 640, 360
SHOT = 12.0  # Seconds.
THINGS = {"cup": (22, 26), "bottle": (18, 40), "cell_phone": (16, 24)}  # Width and height.
CLASSES = ("person", *THINGS)
LABELS = np.array([0, 0, 0, 1, 2, 3, 1, 1])  # The people, their things and the idle cups.
VERB = "hold"
IDLE_CUPS = np.array([[79, 17, 101, 43], [219, 17, 241, 43]])
REACH = 0.5  # Seconds that a thing takes between the shelf and the hand.
MISSED, WEAK, JITTER = 0.1, 0.15, 0.03  # Shares of the boxes, and of a box's size.


class TrueEpisode(NamedTuple):
    """Identities, and seconds."""

    subject: int
    object: int
    start: float
    end: float


class Seen(NamedTuple):
    """What the detector finds in a frame, and who each box really is."""

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    identities: np.ndarray


@dataclass
class Script:
    """One video of two shots."""

    fps: float
    frames: list[Seen]
    episodes: list[TrueEpisode]
    backdrops: np.ndarray
    pan: int

    def image_files(self) -> Iterator[np.ndarray]:
        """Yield the frames as BGR images."""
        for index, seen in enumerate(self.frames):
            image = self.backdrops[int(index / self.fps >= SHOT)].repeat(40, 0).repeat(40, 1)
            image = np.roll(image, _shift(self.pan, index / self.fps), axis=1)
            for (x1, y1, x2, y2), who in zip(seen.boxes.astype(int), seen.identities, strict=True):
                image[y1:y2, x1:x2] = 15 * who
            yield image


def generate(seed: int, fps: float = 15, pan: int = 0) -> Script:
    """Return a script, in which the camera pans by up to ``pan`` pixels each way."""
    random = np.random.default_rng(seed)
    backdrops = random.integers(0, 256, (2, HEIGHT // 40, WIDTH // 40, 3), np.uint8)
    casts = [[_Walker(random, obj) for obj in range(len(THINGS))] for _ in range(2)]
    frames: list[Seen] = []
    episodes = []
    for shot, cast in enumerate(casts):
        identities = len(LABELS) * shot + np.arange(len(LABELS))
        for number, walker in enumerate(cast):
            pair = identities[[number, number + len(cast)]].tolist()
            episodes += [TrueEpisode(*pair, *(span + shot * SHOT)) for span in walker.spans]
        hidden_from = cast[0].spans[0].mean() - 0.5
        for time in np.arange(round(SHOT * fps)) / fps:
            boxes = np.array([walker.boxes(time) for walker in cast]).transpose(1, 0, 2)
            hidden = hidden_from <= time < hidden_from + 1
            shift = _shift(pan, len(frames) / fps) * np.array([1, 0, 1, 0])
            frames.append(
                _detect(np.vstack([*boxes, IDLE_CUPS]) + shift, identities, hidden, random)
            )
    return Script(fps, frames, episodes, backdrops, pan)


def _shift(pan: int, time: float) -> int:
    return round(pan * (np.sin(time) + 0.1 * np.sin(8 * time)))


class _Walker:
    """A person, and the thing that they take."""

    def __init__(self, random: np.random.Generator, obj: int) -> None:
        self.height, self.feet = random.uniform(130, 190), random.uniform(290, 355)
        self.phase, self.period = random.uniform(0, 2 * np.pi), random.uniform(9, 16)
        self.size = np.array([*THINGS.values()][obj])
        self.shelf = np.array([160 * (obj + 1), 30])
        # Holding for 2.5 to 5 s, and as long without. The last may be ended by the cut.
        times = random.uniform(-1.5, 0) + random.uniform(2.5, 5, 6).cumsum()
        spans = times.reshape(-1, 2).clip(max=SHOT)
        self.spans = spans[spans[:, 0] < SHOT - 1.5]

    def boxes(self, time: float) -> np.ndarray:
        x = WIDTH / 2 + 240 * np.sin(2 * np.pi * time / self.period + self.phase)
        half = 0.19 * self.height
        hand = np.array([x + 0.7 * half, self.feet - 0.62 * self.height])
        ends = np.where(self.spans[:, 1] < SHOT, self.spans[:, 1], np.inf)
        away = np.maximum(self.spans[:, 0] - time, time - ends).min()
        centre = hand + (self.shelf - hand) * np.clip(away / REACH, 0, 1)
        person = [x - half, self.feet - self.height, x + half, self.feet]
        return np.array([person, [*(centre - self.size / 2), *(centre + self.size / 2)]])


def _detect(
    boxes: np.ndarray, identities: np.ndarray, hidden: bool, random: np.random.Generator
) -> Seen:
    count, labels = len(boxes), LABELS
    behind = ((box_iou(boxes, boxes) > 0.4) & (boxes[:, None, 3] < boxes[:, 3])).any(axis=1)
    weak = behind | (random.random(count) < WEAK)
    scores = np.where(weak, np.where(labels, 0.2, 0.6), random.uniform(0.9, 1, count))
    found = random.random(count) >= np.where(behind, 0.5, MISSED)
    found[[0, len(THINGS)]] &= not hidden
    sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes = (boxes + random.normal(0, JITTER, boxes.shape) * sizes).clip(0, (WIDTH, HEIGHT) * 2)
    return Seen(boxes[found], labels[found], scores[found], identities[found])
