"""Generated videos with known events, a camera that moves, and a fallible detector.

Two stories play side by side: someone carries an object from one table to another, perhaps by way
of a second person; a hand lifts one out of the frame and brings it back; or someone gets on a
bicycle or a chair, and off again. A passer-by crosses in front, and two more objects lie idle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from benchmarks.video.scripts import HEIGHT, JITTER, MISSED, THINGS, WEAK, WIDTH, Seen
from mmhoi.structures.boxes import covered_share

CLASSES = ("person", *THINGS, "bicycle", "chair")
CAMERAS = ("still", "shaking", "panning")
OPPOSITES = {"pick_up": "put_down", "get_on": "get_off", "hand_over": "hand_over"}
OPPOSITES |= {later: earlier for earlier, later in OPPOSITES.items()}
MARGIN = 80  # Pixels of the scene around the frame.
WALKING = (50, 90)  # Pixels a second.


class TrueEvent(NamedTuple):
    """Identities, and seconds. ``other`` is the receiver of a handover."""

    verb: str
    subject: int
    object: int
    time: float
    other: int = -1


@dataclass
class _Actor:
    """A person or an object. Between two of its boxes it moves smoothly."""

    identity: int
    label: int
    texture: np.ndarray
    times: list[float] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)

    @property
    def box(self) -> np.ndarray:
        return self.boxes[-1]

    def move(self, start: float, end: float, box: np.ndarray) -> None:
        self.times += [start, end]
        self.boxes += [self.box, box]

    def at(self, time: float) -> np.ndarray:
        place = np.interp(time, self.times, np.arange(len(self.times)))
        index = min(int(place), len(self.times) - 2)
        share = (1 - np.cos(np.pi * (place - index))) / 2
        return (1 - share) * self.boxes[index] + share * self.boxes[index + 1]


class Story:
    """One video. The same seed gives the same events at every frame rate, and backwards."""

    def __init__(self, seed: int, camera: str, backwards: bool = False) -> None:
        self.random = np.random.default_rng(seed)
        self.camera = camera
        self.backwards = backwards
        self.actors: list[_Actor] = []
        self.events: list[TrueEvent] = []
        self.time = 0.0
        plots = [self._carry, self._hand_over, self._lift_by_hand, self._ride, self._sit]
        ends = []
        for left, plot in zip((50, 340), self.random.choice(len(plots), 2, False), strict=True):
            self.time = self.random.uniform(1, 3)
            self._place("cup", left + self.random.uniform(80, 170), self.random.uniform(120, 220))
            plots[plot](left)
            ends.append(self.time)
        self.length = max(ends) + 2
        passer = self._place("person", -MARGIN - 60, 355, (70, 190))
        start = self.random.uniform(0, self.length - 6)
        passer.move(start, start + 7, passer.box + _right(WIDTH + 2 * MARGIN + 120))
        if backwards:
            self.events = [self._reversed(event) for event in self.events]

    def frames(self, fps: float) -> Iterator[tuple[np.ndarray, Seen]]:
        """Yield each BGR frame, and what the detector finds in it."""
        size = WIDTH + 2 * MARGIN, HEIGHT + 2 * MARGIN
        backdrop = cv2.resize(self.random.integers(60, 200, (26, 40, 3), np.uint8), size)
        phases = self.random.uniform(0, 2 * np.pi, 4)
        # Large actors lie behind small ones, and the passer-by is in front of all.
        areas = [np.prod(actor.box[2:] - actor.box[:2]) for actor in self.actors[:-1]]
        layers = [*np.argsort(areas)[::-1], len(areas)]
        for number in range(int(self.length * fps)):
            time = self.length - number / fps if self.backwards else number / fps
            shake = 6 * np.sin(np.array([7.3, 9.1]) * time + phases[:2])
            pan = np.array([60, 25]) * np.sin(np.array([0.9, 0.6]) * time + phases[2:])
            corner = np.rint({"still": 0 * pan, "shaking": shake}.get(self.camera, pan + shake / 3))
            x, y = corner.astype(int) + MARGIN
            image = backdrop[y : y + HEIGHT, x : x + WIDTH].copy()
            boxes = np.array([actor.at(time) for actor in self.actors]) - np.tile(corner, 2)
            for row in layers:
                _paint(image, boxes[row], self.actors[row].texture)
            yield image, self._detect(boxes)

    def _detect(self, boxes: np.ndarray) -> Seen:
        count = len(boxes)
        labels = np.array([actor.label for actor in self.actors])
        is_hidden = np.append(covered_share(boxes[:-1], boxes[-1]) > 0.6, False)
        found = self.random.random(count) >= np.where(is_hidden, 0.9, MISSED)
        found &= covered_share(boxes, np.array([0, 0, WIDTH, HEIGHT])) > 0.2
        is_weak = self.random.random(count) < WEAK
        scores = np.where(is_weak, np.where(labels, 0.2, 0.6), self.random.uniform(0.9, 1, count))
        sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes = (boxes + self.random.normal(0, JITTER, (count, 4)) * sizes).clip(
            0, (WIDTH, HEIGHT) * 2
        )
        return Seen(boxes[found], labels[found], scores[found], np.flatnonzero(found))

    def _carry(self, left: float) -> None:
        person, obj = self._fetch(left)
        self._walk([person, obj], self.random.uniform(60, 90))
        self._wait(0, 2.5)  # Standing still with it is no putting down.
        self._walk([person, obj], self.random.uniform(60, 90))
        self._put_down(person, obj)

    def _hand_over(self, left: float) -> None:
        giver, obj = self._fetch(left)
        receiver = self._person(left + 240)
        self._walk([giver, obj], 60)
        self._walk([receiver], giver.box[2] + self.random.uniform(0, 15) - receiver.box[0])
        self._wait(0.2, 1)
        self._note("hand_over", giver, obj, 0.4, receiver.identity)
        self._shift([obj], _right(receiver.box[0] + 12 - obj.box[0]), 0.8)
        self._wait(0.2, 1)
        giver.move(self.time, self.time + 1.5, giver.box + _right(-90))
        self._walk([receiver, obj], 60)
        self._put_down(receiver, obj)

    def _fetch(self, left: float) -> tuple[_Actor, _Actor]:
        person = self._person(left + 100)
        name = self.random.choice(list(THINGS))
        hip = (person.box[1] + 2 * person.box[3]) / 3
        obj = self._place(name, left + self.random.uniform(0, 20), hip, THINGS[name])
        self._walk([person], obj.box[2] - self.random.uniform(0, 15) - person.box[0])
        self._wait(0.2, 1.5)
        self._note("pick_up", person, obj, 0.1)
        rise = self.random.uniform(15, 35)
        self._shift([obj], _right(person.box[2] - 8 - obj.box[2]) - _down(rise), 0.7)
        self._wait(0, 1.5)
        return person, obj

    def _put_down(self, person: _Actor, obj: _Actor) -> None:
        self._wait(0, 1)
        drop = self.random.uniform(15, 35)
        self._shift([obj], _right(person.box[2] - 6 - obj.box[0]) + _down(drop), 0.7)
        self._note("put_down", person, obj, -0.1)
        self._wait(0.2, 1.5)
        self._walk([person], -self.random.uniform(50, 80))

    def _lift_by_hand(self, left: float) -> None:
        scale = self.random.uniform(1.5, 3)
        obj = self._place("bottle", left + 60, 230, np.multiply(THINGS["bottle"], scale))
        hand = self._place("person", left + 60, -MARGIN, (30 * scale, 260))
        down = _down(obj.box[1] + 12 + MARGIN)
        self._shift([hand], down, self.random.uniform(0.6, 1.5))
        self._wait(0.2, 1.5)
        self._note("pick_up", hand, obj, 0.1)
        self._shift([hand, obj], -2 * down, self.random.uniform(1, 2))
        self._wait(2, 4)
        self._shift(
            [hand, obj], 2 * down + _right(self.random.uniform(0, 120)), self.random.uniform(1.5, 3)
        )
        self._note("put_down", hand, obj, -0.1)
        self._wait(0.2, 1.5)
        self._shift([hand], -down, self.random.uniform(0.6, 1.5))

    def _ride(self, left: float) -> None:
        person = self._person(left + 150)
        height = person.box[3] - person.box[1]
        bicycle = self._place("bicycle", left + 50, person.box[3], (0.9 * height, 0.55 * height))
        mounting = np.array([0, -0.05, 0, -0.15]) * height
        self._stay(person, bicycle, mounting, self.random.uniform(90, 150))

    def _sit(self, left: float) -> None:
        person = self._person(left + 170)
        height = person.box[3] - person.box[1]
        chair = self._place("chair", left + 60, person.box[3], (0.4 * height, 0.5 * height))
        self._stay(person, chair, np.array([0, 0.27, 0, 0]) * height, 0)

    def _stay(self, person: _Actor, obj: _Actor, posture: np.ndarray, ride: float) -> None:
        self._walk([person], obj.box[::2].mean() + 20 - person.box[::2].mean())
        self._wait(0, 2)  # Standing by it is no getting on.
        self._note("get_on", person, obj, 0.4)
        self._shift([person], posture + _right(-20), 0.8)
        self._wait(0.5, 2)
        self._walk([person, obj], ride)
        self._wait(1, 2)
        self._note("get_off", person, obj, 0.4)
        self._shift([person], -posture + _right(20), 0.8)
        self._wait(0, 2)
        self._walk([person], 80 if not ride else -110)

    def _person(self, x: float) -> _Actor:
        height = self.random.uniform(130, 180)
        return self._place("person", x, self.random.uniform(290, 330), (0.36 * height, height))

    def _place(self, name: str, x: float, bottom: float, size: ArrayLike = THINGS["cup"]) -> _Actor:
        width, height = np.asarray(size)
        texture = self.random.integers(0, 256, (4, 3, 3), np.uint8)
        box = np.array([x - width / 2, bottom - height, x + width / 2, bottom])
        actor = _Actor(len(self.actors), CLASSES.index(name), texture, [-1, 0], [box, box])
        self.actors.append(actor)
        return actor

    def _walk(self, actors: list[_Actor], pixels: float) -> None:
        self._shift(actors, _right(pixels), 0.3 + abs(pixels) / self.random.uniform(*WALKING))

    def _shift(self, actors: list[_Actor], change: np.ndarray, seconds: float) -> None:
        for actor in actors:
            actor.move(self.time, self.time + seconds, actor.box + change)
        self.time += seconds

    def _wait(self, shortest: float, longest: float) -> None:
        self.time += self.random.uniform(shortest, longest)

    def _note(self, verb: str, subject: _Actor, obj: _Actor, delay: float, other: int = -1) -> None:
        self.events.append(
            TrueEvent(verb, subject.identity, obj.identity, self.time + delay, other)
        )

    def _reversed(self, event: TrueEvent) -> TrueEvent:
        subject = event.other if event.verb == "hand_over" else event.subject
        return TrueEvent(OPPOSITES[event.verb], subject, event.object, self.length - event.time)


def _right(pixels: float) -> np.ndarray:
    return np.array([pixels, 0, pixels, 0])


def _down(pixels: float) -> np.ndarray:
    return np.array([0, pixels, 0, pixels])


def _paint(image: np.ndarray, box: np.ndarray, texture: np.ndarray) -> None:
    x1, y1, x2, y2 = np.rint(box).astype(int)
    patch = cv2.resize(texture, (x2 - x1, y2 - y1), interpolation=cv2.INTER_NEAREST)
    shown = image[max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)]
    shown[:] = patch[max(-y1, 0) :, max(-x1, 0) :][: shown.shape[0], : shown.shape[1]]
