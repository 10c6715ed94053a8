"""Generated scenes: a stick figure does something to a coloured shape.

The figure's pose and the object's place decide the verb, with enough noise to leave some scenes
in doubt. The object's look decides its class. As in HICO-DET, each class occurs with only some
verbs, and unevenly, so that guessing the verb from the object pays on the training set.
"""

import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from filelock import FileLock

from mmhoi.files import cache_dir

VERSION = 1  # Raise it whenever the pictures change.
SIDE = 96
POSE_NOISE = 20  # degrees
BYSTANDER_SHARE = 0.3
# Object number n occurs with the verbs n + step, in these shares.
VERB_SHARES = {0: 0.4, 1: 0.3, 3: 0.2, 5: 0.1}


class Pose(NamedTuple):
    """Angles in degrees. Limbs hang down at 0 and point forward at 90; the trunk leans forward."""

    lean: float
    arm: float
    other_arm: float
    leg: float
    places: tuple[str, ...]


POSES = {
    "hold": Pose(0, 75, 0, 12, ("chest",)),
    "kick": Pose(-8, 15, -20, 60, ("feet",)),
    "lift": Pose(0, 150, -150, 12, ("above",)),
    "push": Pose(18, 85, 65, 20, ("chest",)),
    "drag": Pose(-18, 50, -20, 18, ("feet",)),
    "stand_under": Pose(0, 15, -15, 12, ("above",)),
    "watch": Pose(0, 15, -15, 12, ("chest", "feet")),
}
# From the hip, in figure heights: forward and down.
PLACES = {"chest": (0.36, -0.25), "feet": (0.38, 0.2), "above": (0.0, -0.68)}
# Corners and BGR colour. The names are COCO's, so that COCO detectors and word vectors know them.
OBJECTS = {
    "apple": (20, (40, 40, 210)),
    "orange": (20, (20, 150, 250)),
    "frisbee": (20, (210, 110, 30)),
    "sports ball": (20, (60, 170, 50)),
    "book": (4, (40, 40, 210)),
    "suitcase": (4, (20, 150, 250)),
    "tv": (4, (210, 110, 30)),
    "bench": (4, (60, 170, 50)),
    "kite": (3, (40, 40, 210)),
    "pizza": (3, (20, 150, 250)),
    "umbrella": (3, (210, 110, 30)),
    "broccoli": (3, (60, 170, 50)),
}
BLANK = (20, (150, 150, 150))

Box = list[float]
Look = tuple[int, tuple[int, int, int]]


def generated_scenes(count: int, blank_objects: bool = False) -> Path:
    """Return a folder of ``count`` scenes and their ``annotations.json``, drawing them once."""
    folder = cache_dir() / "scenes" / f"v{VERSION}-{count}{'-blank' * blank_objects}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            scratch = folder.with_suffix(".partial")
            shutil.rmtree(scratch, ignore_errors=True)
            write_scenes(scratch, count, blank_objects)
            scratch.rename(folder)
    return folder


def write_scenes(folder: Path, count: int, blank_objects: bool = False) -> None:
    """Draw ``count`` scenes into a folder, with their ``annotations.json``.

    With ``blank_objects`` they are the same scenes, but every object is a grey disc.
    """
    folder.mkdir(parents=True, exist_ok=True)
    classes, verbs = ["person", *OBJECTS], list(POSES)
    data: dict[str, list[dict[str, Any]]] = {
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
        "verbs": [{"id": n, "name": name} for n, name in enumerate(verbs, 1)],
        "images": [],
        "annotations": [],
        "interactions": [],
    }
    for number in range(1, count + 1):
        random = np.random.RandomState(number)
        thing = random.randint(len(OBJECTS))
        step = random.choice(list(VERB_SHARES), p=list(VERB_SHARES.values()))
        verb = (thing + step) % len(verbs)
        look = BLANK if blank_objects else OBJECTS[classes[thing + 1]]
        picture, boxes = draw_scene(verbs[verb], look, random)
        name = f"scene_{number:06d}.png"
        (folder / name).write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        data["images"].append({"id": number, "file_name": name, "width": SIDE, "height": SIDE})
        first = len(data["annotations"]) + 1
        data["interactions"].append(
            {"subject_id": first, "object_id": first + 1, "verb_id": int(verb) + 1}
        )
        for n, (x1, y1, x2, y2) in enumerate(boxes):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            category = thing + 2 if n == 1 else 1
            data["annotations"].append(
                {"id": first + n, "image_id": number, "category_id": category, **box}
            )
    (folder / "annotations.json").write_text(json.dumps(data), encoding="utf-8")


def draw_scene(
    verb: str, look: Look, random: np.random.RandomState
) -> tuple[np.ndarray, list[Box]]:
    """Return a BGR picture, and the boxes of its subject, its object and perhaps a bystander."""
    picture = np.full((SIDE, SIDE, 3), random.randint(190, 256, 3), np.uint8)
    for _ in range(3):
        _stroke(picture, random.uniform(0, SIDE, (2, 2)), random.randint(120, 230, 3), 1)
    height, facing = random.uniform(38, 48), random.choice((-1, 1))
    hip = np.array([SIDE / 2 + facing * random.uniform(0, 10), random.uniform(54, 68)])
    pose = POSES[verb]
    place = PLACES[random.choice(pose.places)] + random.normal(0, 0.04, 2)
    thing_box = _draw_object(picture, look, hip + height * place * (facing, 1), random)
    boxes = [_draw_figure(picture, pose, hip, height, facing, random), thing_box]
    if random.rand() < BYSTANDER_SHARE:
        behind = np.array([SIDE / 2 - facing * random.uniform(30, 36), random.uniform(45, 70)])
        boxes.append(_draw_figure(picture, POSES["watch"], behind, height, -facing, random))
    return picture, boxes


def _draw_figure(
    picture: np.ndarray,
    pose: Pose,
    hip: np.ndarray,
    height: float,
    facing: int,
    random: np.random.RandomState,
) -> Box:
    def reach(start: np.ndarray, degrees: float, length: float) -> np.ndarray:
        angle = np.radians(degrees)
        return start + height * length * np.array([facing * np.sin(angle), np.cos(angle)])

    lean, arm, other_arm, leg = pose[:4] + random.normal(0, POSE_NOISE, 4) * (0.5, 1, 1, 1)
    shoulder, head = reach(hip, 180 - lean, 0.33), reach(hip, 180 - lean, 0.46)
    strokes = np.array(
        [
            (hip, head),
            (shoulder, reach(shoulder, arm, 0.32)),
            (shoulder, reach(shoulder, other_arm, 0.32)),
            (hip, reach(hip, leg, 0.42)),
            (hip, reach(hip, -12, 0.42)),
        ]
    )
    colour, thickness = random.randint(0, 90, 3), round(height / 6)
    for ends in strokes:
        _stroke(picture, ends, colour, 2)
    _stroke(picture, np.array([head, head]), colour, thickness)
    return _bounds(np.concatenate([*strokes, [head - thickness / 2, head + thickness / 2]]))


def _draw_object(
    picture: np.ndarray, look: Look, centre: np.ndarray, random: np.random.RandomState
) -> Box:
    corners, colour = look
    angles = np.pi * (2 * np.arange(corners) + 1) / corners
    outline = centre + random.uniform(14, 19) * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    shade = np.clip(colour + random.randint(-20, 21, 3), 0, 255).tolist()
    cv2.fillPoly(picture, [np.rint(outline).astype(np.int32)], shade, cv2.LINE_AA)
    return _bounds(outline)


def _stroke(picture: np.ndarray, ends: np.ndarray, colour: np.ndarray, thickness: int) -> None:
    start, end = np.rint(ends).astype(int).tolist()
    cv2.line(picture, start, end, colour.tolist(), thickness, cv2.LINE_AA)


def _bounds(points: np.ndarray) -> Box:
    corners = np.concatenate([points.min(axis=0) - 1, points.max(axis=0) + 2])
    return np.rint(corners).clip(0, SIDE).tolist()
