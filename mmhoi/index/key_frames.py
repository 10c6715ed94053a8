"""Which frames of a video are indexed: those in which a subject is new, or looks different."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from mmhoi.index.rows import Frame
from mmhoi.io.video_reader import VideoFrame
from mmhoi.perception import Perception
from mmhoi.video.settings import VideoSettings
from mmhoi.video.tracking import Tracker
from mmhoi.visualization.pages import as_jpeg

DETECT_SECONDS = 0.5  # Between the frames that the detector sees.
TRACK_SECONDS = 1.0  # At least so long between two looks at one track.
THUMBNAIL_SIDE = 16
# A subject looks different once this share of its thumbnail has changed by so many levels of 255.
CHANGED_SHARE, CHANGED_LEVELS = 0.1, 25
PREVIEW_SIDE = 960


class _Look(NamedTuple):
    time: float
    thumbnail: np.ndarray


def key_frames(
    frames: Iterable[VideoFrame], perception: Perception, content: int
) -> Iterator[Frame]:
    """Yield a video's first frame and its key frames. Other subjects in those are unjudged."""
    subjects = perception.vocabulary.subjects
    tracker = Tracker(VideoSettings().max_gap, subjects)
    looks: dict[int, _Look] = {}
    for number, frame in enumerate(_sampled(frames)):
        (found,) = perception.detect([frame.image])
        instances = tracker.number_detected(frame, found.instances, perception.select)
        assert instances.tracks is not None
        is_subject = np.isin(instances.labels, subjects)
        is_due = np.zeros_like(is_subject)
        for row in np.flatnonzero(is_subject):
            track = int(instances.tracks[row])
            look = _Look(frame.time, _thumbnail(frame.image, instances.boxes[row]))
            if track not in looks or _differs(look, looks[track]):
                looks[track] = look
                is_due[row] = True
        if number and not is_due.any():
            continue
        pairs = np.argwhere(is_due[:, None] & np.ones_like(is_due))
        encoded = perception.encode(frame.image, replace(found, instances=instances), only=pairs)
        unjudged = encoded.features["unjudged"] | (is_subject & ~is_due)
        encoded = replace(encoded, features={**encoded.features, "unjudged": unjudged})
        size = frame.image.shape[1::-1]
        preview = as_jpeg(frame.image, PREVIEW_SIDE)
        yield Frame(content, size, encoded, frame.index, frame.time, preview)


def _sampled(frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
    last = -np.inf
    for frame in frames:
        if frame.time - last >= DETECT_SECONDS - frame.duration / 2:
            last = frame.time
            yield frame


def _thumbnail(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    last = np.array(image.shape[1::-1]) - 1
    (x1, y1), (x2, y2) = box.reshape(2, 2).clip(0, last).astype(int)
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    return cv2.resize(image[y1 : y2 + 1, x1 : x2 + 1], size, interpolation=cv2.INTER_AREA)


def _differs(look: _Look, earlier: _Look) -> bool:
    changed = cv2.absdiff(look.thumbnail, earlier.thumbnail).max(axis=2) > CHANGED_LEVELS
    return look.time - earlier.time >= TRACK_SECONDS - 1e-3 and changed.mean() > CHANGED_SHARE
