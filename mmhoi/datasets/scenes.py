"""Generated scenes: a stick figure does something to a coloured shape.

The figure's pose and the object's position decide the verb, with enough noise to make some
scenes ambiguous. The object's shape and colour decide its class. As in HICO-DET, each class occurs
with only some verbs, and unevenly, so guessing the verb from the object works on the training set.
"""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from filelock import FileLock

from mmhoi.files import cache_dir
from mmhoi.formats.parsing import JsonObject

VERSION = 1  # Increase it whenever the images change.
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
    positions: tuple[str, ...]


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
POSITIONS = {"chest": (0.36, -0.25), "feet": (0.38, 0.2), "above": (0.0, -0.68)}
# Corner count and BGR colour. The names are COCO's, so that detectors and word vectors know them.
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
Appearance = tuple[int, tuple[int, int, int]]


def generated_scenes(count: int, blank_objects: bool = False) -> Path:
    """Return a folder of ``count`` scenes and their ``annotations.json``, drawing them once."""
    suffix = "-blank" if blank_objects else ""
    folder = cache_dir() / "scenes" / f"v{VERSION}-{count}{suffix}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            temporary = folder.with_suffix(".partial")
            shutil.rmtree(temporary, ignore_errors=True)
            write_scenes(temporary, count, blank_objects)
            temporary.rename(folder)
    return folder


def write_scenes(folder: Path, count: int, blank_objects: bool = False) -> None:
    """Draw ``count`` scenes into a folder, with their ``annotations.json``.

    With ``blank_objects`` they are the same scenes, but every object is a grey disc.
    """
    folder.mkdir(parents=True, exist_ok=True)
    classes = ["person", *OBJECTS]
    verbs = list(POSES)
    data: dict[str, list[JsonObject]] = {
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
        "verbs": [{"id": n, "name": name} for n, name in enumerate(verbs, 1)],
        "images": [],
        "annotations": [],
        "interactions": [],
    }
    for number in range(1, count + 1):
        random = np.random.RandomState(number)
        obj = random.randint(len(OBJECTS))
        step = random.choice(list(VERB_SHARES), p=list(VERB_SHARES.values()))
        verb = (obj + step) % len(verbs)
        appearance = BLANK if blank_objects else OBJECTS[classes[obj + 1]]
        image, boxes = draw_scene(verbs[verb], appearance, random)
        name = f"scene_{number:06d}.png"
        (folder / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
        data["images"].append({"id": number, "file_name": name, "width": SIDE, "height": SIDE})
        first = len(data["annotations"]) + 1
        data["interactions"].append(
            {"subject_id": first, "object_id": first + 1, "verb_id": int(verb) + 1}
        )
        for n, (x1, y1, x2, y2) in enumerate(boxes):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            category = obj + 2 if n == 1 else 1
            data["annotations"].append(
                {"id": first + n, "image_id": number, "category_id": category, **box}
            )
    (folder / "annotations.json").write_text(json.dumps(data), encoding="utf-8")


def draw_scene(
    verb: str, appearance: Appearance, random: np.random.RandomState
) -> tuple[np.ndarray, list[Box]]:
    """Return a BGR image, and the boxes of its subject, its object and perhaps a bystander."""
    image = np.full((SIDE, SIDE, 3), random.randint(190, 256, 3), np.uint8)
    for _ in range(3):
        _draw_line(image, random.uniform(0, SIDE, (2, 2)), random.randint(120, 230, 3), 1)
    height = random.uniform(38, 48)
    facing = random.choice((-1, 1))
    hip = np.array([SIDE / 2 + facing * random.uniform(0, 10), random.uniform(54, 68)])
    pose = POSES[verb]
    offset = POSITIONS[random.choice(pose.positions)] + random.normal(0, 0.04, 2)
    obj_box = _draw_object(image, appearance, hip + height * offset * (facing, 1), random)
    boxes = [_draw_figure(image, pose, hip, height, facing, random), obj_box]
    if random.rand() < BYSTANDER_SHARE:
        behind = np.array([SIDE / 2 - facing * random.uniform(30, 36), random.uniform(45, 70)])
        boxes.append(_draw_figure(image, POSES["watch"], behind, height, -facing, random))
    return image, boxes


def _draw_figure(
    image: np.ndarray,
    pose: Pose,
    hip: np.ndarray,
    height: float,
    facing: int,
    random: np.random.RandomState,
) -> Box:
    def limb_end(start: np.ndarray, degrees: float, length: float) -> np.ndarray:
        angle = np.radians(degrees)
        return start + height * length * np.array([facing * np.sin(angle), np.cos(angle)])

    lean, arm, other_arm, leg = pose[:4] + random.normal(0, POSE_NOISE, 4) * (0.5, 1, 1, 1)
    shoulder = limb_end(hip, 180 - lean, 0.33)
    head = limb_end(hip, 180 - lean, 0.46)
    limbs = np.array(
        [
            (hip, head),
            (shoulder, limb_end(shoulder, arm, 0.32)),
            (shoulder, limb_end(shoulder, other_arm, 0.32)),
            (hip, limb_end(hip, leg, 0.42)),
            (hip, limb_end(hip, -12, 0.42)),
        ]
    )
    colour = random.randint(0, 90, 3)
    thickness = round(height / 6)
    for ends in limbs:
        _draw_line(image, ends, colour, 2)
    _draw_line(image, np.array([head, head]), colour, thickness)
    return _bounds(np.concatenate([*limbs, [head - thickness / 2, head + thickness / 2]]))


def _draw_object(
    image: np.ndarray, appearance: Appearance, centre: np.ndarray, random: np.random.RandomState
) -> Box:
    corners, colour = appearance
    angles = np.pi * (2 * np.arange(corners) + 1) / corners
    outline = centre + random.uniform(14, 19) * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    shade = np.clip(colour + random.randint(-20, 21, 3), 0, 255).tolist()
    cv2.fillPoly(image, [np.rint(outline).astype(np.int32)], shade, cv2.LINE_AA)
    return _bounds(outline)


def _draw_line(image: np.ndarray, ends: np.ndarray, colour: np.ndarray, thickness: int) -> None:
    start, end = np.rint(ends).astype(int).tolist()
    cv2.line(image, start, end, colour.tolist(), thickness, cv2.LINE_AA)


def _bounds(points: np.ndarray) -> Box:
    corners = np.concatenate([points.min(axis=0) - 1, points.max(axis=0) + 2])
    return np.rint(corners).clip(0, SIDE).tolist()
